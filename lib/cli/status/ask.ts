// Finds this user's ranks by the names of their sockets, and asks them all at once.
import { connect } from 'node:net';
import { MAX_RANKS } from '../../addon/packed-args.js';
import { credentialsOf, HAS_ABSTRACT_NAMES } from '../../bootstrap/rendezvous/sockets.js';
import { addon } from '../../addon/index.js';
import { CollectiveError } from '../../common/errors.js';
import { fileOf } from '../../common/procfs.js';
import { identitiesIn, type RankIdentity, statusSocketName } from '../../common/status-socket.js';
import { statusOf } from '../../common/system.js';
import { parseReport, type RankReport } from './report.js';

export type NoReport = 'stopped' | 'not answering' | 'unreadable';

export interface Answer extends RankIdentity {
  /** It is unknown for a rank in a container that has its own process ids. */
  pid?: number;
  report: RankReport | NoReport;
}

/** This counts from the start of the process, so that the command ends within 2 s. */
const GIVE_UP_AT_MS = 1600;
/** A rank takes 400 ms to answer if a peer is stopped, so it gets this long even on a slow host. */
const LEAST_WAIT_MS = 800;
const MAX_ANSWER_LENGTH = 64 * 2 ** 20;

export async function askRanks(): Promise<Answer[]> {
  const sockets = fileOf(process.pid, 'net/unix');
  if (!sockets || !HAS_ABSTRACT_NAMES) {
    const message = 'status needs Node 20.8 or later, and must be able to read /proc/net/unix';
    throw new CollectiveError('ERR_UNAVAILABLE', message);
  }
  const ranks = identitiesIn(sockets).filter(({ rank, size }) => rank < size && size <= MAX_RANKS);
  // An addon that cannot be loaded must fail the command here, and not in a socket's listener.
  if (ranks.length > 0) addon();
  const waitMs = Math.max(LEAST_WAIT_MS, GIVE_UP_AT_MS - performance.now());
  const answers = await Promise.all(ranks.map((rank) => ask(rank, waitMs)));
  return answers.flatMap((answer) => answer ?? []);
}

/** Resolves to `undefined` if the rank has left meanwhile, or the socket is another user's. */
function ask(identity: RankIdentity, waitMs: number): Promise<Answer | undefined> {
  return new Promise((resolve) => {
    const socket = connect(`\0${statusSocketName(identity)}`).setEncoding('utf8');
    let peer: { pid?: number } | undefined;
    let text = '';
    const finish = (report?: Answer['report']) => {
      clearTimeout(timer);
      socket.destroy();
      resolve(peer && report && { ...identity, ...peer, report });
    };
    const isStopped = () => /^t$/i.test(statusOf(peer?.pid ?? 0)?.state ?? '');
    // Answers that came while this process was not running are read before it gives up.
    const giveUp = () => setImmediate(() => finish(isStopped() ? 'stopped' : 'not answering'));
    const timer = setTimeout(giveUp, waitMs);

    socket.on('connect', () => {
      const credentials = credentialsOf(socket);
      if (!credentials || credentials.uid !== process.geteuid?.()) return finish();
      peer = { pid: credentials.pid || undefined };
      // A tracer such as strace also stops a process, but only for moments.
      if (statusOf(credentials.pid)?.state === 'T') finish('stopped');
    });
    socket.on('data', (more: string) => {
      text += more;
      if (more.includes('\n')) finish(parseReport(text) ?? 'unreadable');
      else if (text.length > MAX_ANSWER_LENGTH) finish('unreadable');
    });
    socket.on('end', () => finish(text ? 'unreadable' : undefined));
    socket.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (code !== 'ECONNREFUSED' && code !== 'ECONNRESET')
        console.error(
          `collectives: rank ${identity.rank} of ${identity.job} was not asked: ${code}`,
        );
      finish();
    });
  });
}
