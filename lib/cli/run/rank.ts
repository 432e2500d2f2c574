// One rank's process, from its start to the last of its output.
import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { messageOf } from '../../common/errors.js';
import type { Groups } from './groups.js';
import { LAST_WORDS_FD, type LastWords, LAUNCHER_VARIABLE } from './exit-report.js';
import { type Log, Relay } from './output.js';
import type { Program } from './program.js';
import { statusAfter } from './stop.js';

export interface RankSetup {
  /** What messages call it, such as "rank 3". */
  name: string;
  env: NodeJS.ProcessEnv;
  /** Goes before each of its lines. */
  tag: string;
  log?: Log;
  readsInput: boolean;
}

export interface Failure {
  pid?: number;
  /** `killed` by a signal, failed on its `own`, or a `consequence` of another rank's failure. */
  kind: 'killed' | 'own' | 'consequence';
  status: number;
  /** What happened, such as "exited with status 3". */
  how: string;
}

const CANNOT_EXECUTE = 126;

/** Resolves when nothing is left of the rank. Calls `onFailure` at most once, as early as it can. */
export async function runRank(
  program: Program,
  { env, tag, log, readsInput }: RankSetup,
  groups: Groups,
  onFailure: (failure: Failure) => void,
): Promise<void> {
  const stdio: StdioOptions = [readsInput ? 'inherit' : 'ignore', 'pipe', 'pipe'];
  if (program.leavesLastWords) stdio[LAST_WORDS_FD] = 'pipe';
  const listener = program.leavesLastWords ? String(process.pid) : undefined;
  let child: ChildProcess;
  try {
    child = spawn(program.file, program.args, {
      env: { ...process.env, ...program.env, ...env, [LAUNCHER_VARIABLE]: listener },
      stdio,
      detached: true,
    });
    if (child.pid === undefined) await once(child, 'spawn');
  } catch (error) {
    return onFailure({ kind: 'own', status: CANNOT_EXECUTE, how: describeSpawnError(error) });
  }
  const { pid, stdout, stderr } = child as { pid: number; stdout: Readable; stderr: Readable };
  groups.add(pid);
  const relays = [
    new Relay(stdout, process.stdout, tag, log),
    new Relay(stderr, process.stderr, tag, log),
  ];

  let failed = false;
  const fail = (failure: Failure) => {
    if (!failed) onFailure({ pid, ...failure });
    failed = true;
  };
  const channel = child.stdio[LAST_WORDS_FD] as Readable | undefined;
  if (channel) hearLastWords(channel, (words) => fail(exited(words)));

  const [status, signal] = (await once(child, 'exit')) as [number, NodeJS.Signals | null];
  // The exit can be noticed just before the words that preceded it.
  for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
  channel?.destroy();
  if (signal) fail(killed(signal));
  else if (status !== 0) fail(exited({ status }));

  await groups.clear(pid);
  await Promise.all(relays.map((relay) => relay.drain()));
}

function hearLastWords(channel: Readable, listener: (words: LastWords) => void): void {
  const lines = createInterface(channel).on('error', () => undefined);
  lines.on('line', (line) => {
    try {
      const words = JSON.parse(line) as LastWords;
      if (words.status > 0) listener(words);
    } catch {
      // The program wrote to this descriptor itself.
    }
  });
}

function exited({ status, error, blamesPeer }: LastWords): Failure {
  const how = `exited with status ${status}${error ? ` after ${error}` : ''}`;
  return { kind: blamesPeer ? 'consequence' : 'own', status, how };
}

function killed(signal: NodeJS.Signals): Failure {
  const hint = signal === 'SIGKILL' ? ' (by someone, or by the kernel for lack of memory)' : '';
  return { kind: 'killed', status: statusAfter(signal), how: `was killed by ${signal}${hint}` };
}

function describeSpawnError(error: unknown): string {
  // The file itself was found a moment ago.
  const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
  const hint = isMissing ? '. Check its #! line, which must not end in a carriage return' : '';
  return `could not be started: ${messageOf(error)}${hint}`;
}
