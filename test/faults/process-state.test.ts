// Other code in a rank's process may change state that the package would otherwise rely on.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { execute, ROOT } from '../support/processes.js';
import { type Context, startJob } from '../support/job.js';
import { on, stop } from './support.js';

test.for(['cpu', 'mock', 'hccl'] as const)(
  'a library linked with -ffast-math changes no bits on %s',
  async (backend) => {
    const job = await startJob(2, { ...on(backend), join: false });
    const library = `${job.folder}/fast.so`;
    const startFile = String(execFileSync('g++', ['-print-file-name=crtfastmath.o'])).trim();
    execFileSync('g++', ['-shared', '-o', library, startFile]);

    const results = await job.run(
      async ({ api, failureOf }, { library, backend }) => {
        // It is no addon, but loading it sets the mode.
        await failureOf(() => process.dlopen({ exports: {} }, library));
        const communicator = await api.init({ backend, reproducible: true });
        const bits = Uint32Array.of(1000, 1000);
        communicator.allreduceSync(new Float32Array(bits.buffer, 0, 1));
        await communicator.allreduce(new Float32Array(bits.buffer, 4, 1), { op: 'avg' });
        // The library's own mode must still hold afterwards, which also shows that it was set.
        return [...bits, new Float32Array(bits.buffer)[0]! * 2];
      },
      { library, backend },
    );
    expect(results).toEqual(Array(2).fill([2000, 1000, 0]));
  },
);

test('fake timers, even from before the package loads, hold nothing up', async () => {
  const program = `
    require('node:test').mock.timers.enable();
    globalThis.queueMicrotask = () => {};
    const { connect, createId } = require('node-collectives');
    require('node-collectives/mock').createMockWorld(2).then(async (world) => {
      const results = await world.run(async (it) => {
        const [to, from, data] = [1 - it.rank, 1 - it.rank, new Int32Array(1)];
        await Promise.all([it.send(Int32Array.of(it.rank), { to }), it.recv(data, { from })]);
        return [data[0], await it.allreduce(1)];
      });
      await world.close();
      const late = await connect({ id: createId(), rank: 1, size: 2, joinTimeout: 100 }).catch((it) => it.code);
      console.log(JSON.stringify([results, late]));
    });`;
  const { stdout, stderr } = await execute([process.execPath, '-e', program]);
  expect(stdout, stderr).toBe('[[[1,2],[0,2]],"ERR_RENDEZVOUS"]\n');
});

test('the addon never calls getenv, which is not safe beside a write to process.env', () => {
  const imports = String(
    execFileSync('nm', ['--dynamic', '--undefined-only', `${ROOT}build/Release/collectives.node`]),
  );
  expect(imports).toContain('dlopen');
  expect(imports).not.toMatch(/getenv/);
});

test('a runtime on which arrays cannot be pinned is told so, once', async () => {
  const program = `
    Object.defineProperty(process.versions, 'electron', { value: '1' });
    require('node-collectives').init({ backend: 'mock' }).then(async (it) => {
      for (let step = 0; step < 3; step++) await it.allreduce(new Float32Array(100));
    });`;
  const { status, stderr } = await execute([process.execPath, '-e', program]);
  expect(status).toBe(0);
  expect(stderr.match(/CollectiveWarning: .*Do not transfer/g)).toHaveLength(1);
});

test('the time for which the whole job is stopped counts towards no timeout', async () => {
  const job = await startJob(2, on('cpu', { timeout: 2000 }));
  const [early, late] = job.ranks;
  const id = await early!.run(({ api }) => api.createId());
  const issue = ({ api, communicator, rank, state }: Context, id: string) => {
    state.results = Promise.all([
      communicator.allreduce(1),
      api.connect({ id, rank, size: 2, joinTimeout: 2000 }).then(({ size }) => size),
    ]);
  };
  await early!.run(issue, id);
  await Promise.all(job.ranks.map(stop));
  await sleep(3000);
  for (const rank of job.ranks) rank.kill('SIGCONT');
  await sleep(100);
  await late!.run(issue, id);
  expect(await job.run(({ state }) => state.results)).toEqual(Array(2).fill([2, 2]));
});
