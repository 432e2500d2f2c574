// The threads of a rank, as /proc shows them.
import { readdirSync, readFileSync } from 'node:fs';
import type { Rank } from './job.js';

const read = (pid: number, thread: string, file: string) =>
  readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8');

/** The id of the oldest thread of that name. A library's threads inherit the name of their maker. */
export function threadOf({ pid }: Rank, name: string): string {
  const threads = readdirSync(`/proc/${pid}/task`);
  return threads.find((thread) => read(pid, thread, 'comm') === `${name}\n`)!;
}

/** How often that thread goes to sleep while `work` runs. */
export async function sleepsDuring(rank: Rank, name: string, work: () => Promise<unknown>) {
  const thread = threadOf(rank, name);
  const count = () =>
    Number(/^voluntary_ctxt_switches:\s*(\d+)/m.exec(read(rank.pid, thread, 'status'))![1]);
  const before = count();
  await work();
  return count() - before;
}
