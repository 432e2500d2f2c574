import { onTestFinished } from 'vitest';
import type { JobStatus } from '../../dist/cli/status/jobs.js';
import { canMakeHosts, startNetwork } from '../hosts/network.js';
import { program, startForTest, until } from '../launch/support.js';
import { COLLECTIVES, type Environment, execute, signal } from '../support/processes.js';
import type { Started } from '../support/processes.js';

export { canMakeHosts };

/** A host with a network of its own, where no other test's job shows and every port is free. */
export function onHost(prefix: readonly string[]) {
  const run = (command: readonly string[], env?: Environment) =>
    execute([...prefix, ...command], { env });
  const start = (command: readonly string[], env?: Environment, cwd?: string) =>
    startForTest([...prefix, ...command], env, cwd);
  const status = (...flags: string[]) => run([...COLLECTIVES, 'status', ...flags]);
  return {
    run,
    start,
    status,
    launch: (args: readonly string[], env?: Environment, cwd?: string) =>
      start([...COLLECTIVES, 'run', ...args], env, cwd),
    jobs: async () => (JSON.parse((await status('--json')).stdout) as { jobs: JobStatus[] }).jobs,
  };
}

export async function newHost() {
  return onHost((await startNetwork()).hosts[0].prefix);
}

export const HOSTILE_NAME = 'a"b\n\x1b[31m\x9b\u202e';

/** After a few calls rank 1 blocks in JavaScript and rank 2 stops, and the rest wait for them. */
export function stuckProgram(splits = 1): string {
  return program(`
    const comm = await api.init();
    for (let at = 0; at < ${splits}; at++) {
      const child = await comm.split({ color: comm.rank % (at + 2) });
      await child.barrier();
      (globalThis.children ??= []).push(child);
    }
    await comm.allreduce(new Float32Array(8), { name: ${JSON.stringify(HOSTILE_NAME)} });
    fs.writeSync(1, 'rank ' + comm.rank + ' pid ' + process.pid + '\\n');
    if (comm.rank === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50_000);
    if (comm.rank === 2) process.kill(process.pid, 'SIGSTOP');
    await comm.barrier({ name: 'saved' });`);
}

/** The process ids by rank. They are killed after the test, since mpirun may leave a stopped one. */
export async function pidsOf(job: Started, size: number): Promise<number[]> {
  const found = () => [...job.stdout.matchAll(/rank (\d+) pid (\d+)\r?\n/g)];
  await until(() => found().length === size);
  const pids: number[] = [];
  for (const [, rank, pid] of found()) pids[Number(rank)] = Number(pid);
  onTestFinished(() => pids.forEach((pid) => signal(pid, 'SIGKILL')));
  return pids;
}
