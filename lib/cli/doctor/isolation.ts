// Loads a vendor's library in a child process, so that the doctor outlives one that crashes or
// hangs, and so that what the library prints stays out of the report.
import { spawn, type ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { CollectiveError } from '../../common/errors.js';
import type { HostCard } from '../../vendors/cards.js';
import type { CheckedLibrary, Vendor } from '../../vendors/types.js';

/** The child writes each `Progress` to this descriptor, as one line of JSON. */
export const PROGRESS_FD = 3;
export type Progress = { loading: string[] } | { library: CheckedLibrary } | { error: string };

const DEADLINE_MS = 30_000;
const QUOTED_CHARACTERS = 400;
const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export async function findLibraryInChild(
  { backend, title }: Vendor,
  cards: HostCard[],
): Promise<CheckedLibrary> {
  const program = [require.resolve('./load-library.js'), JSON.stringify([backend, cards])];
  const child = spawn(process.execPath, [...process.execArgv, ...program], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  // A library's own handlers may keep the child alive through a signal that ends this process.
  const onSignal = (signal: NodeJS.Signals) => {
    release();
    process.kill(process.pid, signal);
  };
  // The child is killed even after a success, since a library may hang as it unloads. It is not
  // waited for, since one that is stuck in the driver never dies.
  const release = () => {
    for (const signal of ENDING_SIGNALS) process.off(signal, onSignal);
    child.kill('SIGKILL');
    for (const stream of child.stdio) stream?.destroy();
    child.unref();
  };
  for (const signal of ENDING_SIGNALS) process.on(signal, onSignal);
  return outcomeOf(child, `The ${title} library`).finally(release);
}

function outcomeOf(child: ChildProcess, subject: string): Promise<CheckedLibrary> {
  const deadline = Number(process.env.COLLECTIVES_INTERNAL_LOAD_MS ?? DEADLINE_MS);
  let timer: NodeJS.Timeout | undefined;
  let output = '';
  return new Promise<CheckedLibrary>((resolve, reject) => {
    const fail = (message: string) => reject(new CollectiveError('ERR_UNAVAILABLE', message));
    const blame = (fault: string) => {
      const words = output.replace(/\s+/g, ' ').trim();
      const quote = words && `, after it printed "${words}"`;
      fail(`${subject} ${fault}${quote}. Use the software of the driver's release`);
    };
    child.on('error', (error) => fail(`Could not start a process to load it: ${error.message}`));
    if (child.pid === undefined) return;
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-QUOTED_CHARACTERS);
      });
    }
    child.on('close', (status, signal) => {
      const end = signal ? `crashed with ${signal}` : `ended the process with status ${status}`;
      blame(`${end} as it loaded`);
    });
    createInterface(child.stdio[PROGRESS_FD] as Socket).on('line', (line) => {
      const progress = JSON.parse(line) as Progress;
      if ('library' in progress) return resolve(progress.library);
      if ('error' in progress) return fail(progress.error);
      const { loading } = progress;
      subject = `${loading.length > 1 ? 'One of ' : ''}${loading.join(', ')}`;
      // The clock starts only now, because building a bridge has a deadline of its own.
      const fault = `did not finish loading within ${deadline / 1000} s`;
      timer ??= setTimeout(() => blame(fault), deadline);
    });
  }).finally(() => clearTimeout(timer));
}
