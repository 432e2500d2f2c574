// `--inspect-rank`: one rank waits for a debugger, and the others wait for that rank without limit.
import { once } from 'node:events';
import { createServer } from 'node:net';
import {
  DEBUGGED_VARIABLE,
  INSPECT_FLAG,
  INSPECT_HOST,
  INSPECT_PORT_VARIABLE,
} from '../../common/debugger.js';
import { invalidArgument } from '../../common/errors.js';
import { printNotice } from './output.js';
import type { Program } from './program.js';
import type { RankSetup } from './rank.js';

/** Debuggers look here unless they are told otherwise. */
const USUAL_PORT = 9229;

const EVERY_RANK = {
  [DEBUGGED_VARIABLE]: '1',
  // The warning about a late rank would only report the breakpoint, once from every other rank.
  COLLECTIVES_INTERNAL_WARN_MS: String(2 ** 31 - 1),
};

/** Changes the set-up of this host's ranks. The chosen one may be on another host. */
export async function inspectRank(
  chosen: number,
  size: number,
  ranks: readonly RankSetup[],
  { sendsExitReport: isNodeProgram }: Program,
): Promise<void> {
  if (chosen >= size)
    throw invalidArgument('--inspect-rank', `below the number of ranks, ${size}`, chosen);
  for (const { env } of ranks) Object.assign(env, EVERY_RANK);
  const setup = ranks.find(({ rank }) => rank === chosen);
  if (setup) {
    const port = (await isFree(USUAL_PORT)) ? USUAL_PORT : 0;
    if (isNodeProgram) setup.nodeFlags = [`${INSPECT_FLAG}:${port}`];
    else setup.env[INSPECT_PORT_VARIABLE] = String(port);
  }
  const where = !setup ? 'on its own host' : isNodeProgram ? 'before it starts' : 'in init()';
  const others = ranks.length < size ? '. Every launcher of the job needs this flag' : '';
  await printNotice(
    `rank ${chosen} will wait for a debugger ${where}, and no call will time out${others}`,
  );
}

async function isFree(port: number): Promise<boolean> {
  const server = createServer().listen(port, INSPECT_HOST);
  try {
    await once(server, 'listening');
    await once(server.close(), 'close');
    return true;
  } catch {
    return false;
  }
}
