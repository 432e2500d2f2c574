// Each case needs a process that has never joined anything.
import { describe, expect, test } from 'vitest';
import { startJob, type Task } from '../support/job.js';
import { execute } from '../support/processes.js';
import { invalid } from './local.js';

const env = { COLLECTIVES_BACKEND: 'cpu' };

async function alone<Result>(task: Task<undefined, Result>): Promise<Result> {
  const launcherless = Object.fromEntries(
    ['RANK', 'WORLD_SIZE', 'MASTER_ADDR', 'MASTER_PORT'].map((name) => [name, undefined]),
  );
  const job = await startJob(1, { join: false, env: { ...env, ...launcherless } });
  return job.ranks[0]!.run(task);
}

test('import and require show the same names, and share the default communicator', async () => {
  const program = `
    import * as imported from 'node-collectives';
    import { createRequire } from 'node:module';
    const require = createRequire(process.cwd() + '/');
    const required = require('node-collectives');
    const names = Object.keys(required).sort();
    const same = names.every((name) => imported[name] === required[name]);
    const shared = (await imported.init()) === (await required.init());
    console.log(JSON.stringify({ names, same, shared, mock: Object.keys(require('node-collectives/mock')) }));`;
  const { stdout, stderr } = await execute(
    [process.execPath, '--input-type=module', '-e', program],
    { env },
  );
  expect(stderr).toBe('');
  const names = `CollectiveError allgather allgatherObject allreduce alltoall alltoallv backends barrier
    broadcast broadcastObject connect createId gather init recv recvObject reduce reduceScatter scan
    scatter send sendObject`;
  expect(JSON.parse(stdout)).toEqual({
    names: names.split(/\s+/),
    same: true,
    shared: true,
    mock: ['createMockWorld'],
  });
});

describe('init', () => {
  test('with no launcher is a job of one rank, whose properties are read-only', async () => {
    const seen = await alone(async ({ api }) => {
      const communicator = await api.init();
      const names = ['rank', 'size', 'localRank', 'localSize', 'backend', 'device'] as const;
      for (const name of names) Reflect.set(communicator, name, 7);
      return names.map((name) => communicator[name]);
    });
    expect(seen).toEqual([0, 1, 0, 1, 'cpu', undefined]);
  });

  test('gives the same communicator until it is closed', async () => {
    const seen = await alone(async ({ api }) => {
      const [first, concurrent] = await Promise.all([api.init({ timeout: 9000 }), api.init()]);
      const agreeing = await api.init({ timeout: 9000, backend: 'cpu', check: true });
      await first.close();
      const next = await api.init({ backend: 'mock' });
      return [concurrent === first, agreeing === first, next === first, next.backend];
    });
    expect(seen).toEqual([true, true, false, 'mock']);
  });

  test('rejects options that contradict the open communicator, which stays usable', async () => {
    const seen = await alone(async ({ api, failureOf }) => {
      await api.init();
      return [
        await failureOf(api.init({ backend: 'mock' })),
        await failureOf(api.init({ timeout: 5 })),
        await failureOf(api.init({ reproducible: true })),
        await api.allreduce(5),
      ];
    });
    expect(seen).toEqual([invalid('backend'), invalid('timeout'), invalid('reproducible'), 5]);
  });

  test('joins the job again after a close', async () => {
    const job = await startJob(3, { join: false, env });
    const sums = await job.run(async ({ api, rank }) => {
      const sums = [];
      for (let round = 0; round < 5; round++) {
        const communicator = await api.init();
        sums.push(await communicator.allreduce(rank + round));
        await communicator.close();
      }
      return sums;
    });
    expect(sums).toEqual(Array(3).fill([3, 6, 9, 12, 15]));
  });
});

describe('the top-level functions', () => {
  test('join by themselves, and keep their order, their batches and their clones', async () => {
    const job = await startJob(2, { join: false, env });
    const results = await job.run(async ({ api, rank }) => {
      const pair = () => Int32Array.of(rank + 1, 10 * (rank + 1));
      const [shared, value] = [pair(), { rank }];
      const calls = Promise.all([
        api.allreduce(shared, { op: 'max' }),
        api.allreduce(shared),
        api.reduce(pair(), { root: 1 }),
        api.broadcast(pair(), { root: 1 }),
        api.allgather(pair()),
        api.gather(pair()),
        api.scatter(new Int32Array(1), { source: pair() }),
        api.reduceScatter(pair()),
        api.alltoall(pair()),
        api.barrier(),
        api.send(pair(), { to: 1 - rank }),
        api.recv(pair(), { from: 1 - rank }),
        api.broadcastObject(value, { root: 1 }),
        api.allgatherObject(value),
      ]);
      value.rank = -1;
      const all = await calls;
      return all.map((result) => (result instanceof Int32Array ? result.join() : result));
    });
    const objects = [{ rank: 1 }, [{ rank: 0 }, { rank: 1 }]];
    const none = undefined;
    expect(results).toEqual([
      [
        '4,40',
        '4,40',
        none,
        '2,20',
        '1,10,2,20',
        '1,10,2,20',
        '1',
        '3',
        '1,2',
        none,
        none,
        '2,20',
        ...objects,
      ],
      [
        '4,40',
        '4,40',
        '3,30',
        '2,20',
        '1,10,2,20',
        none,
        '10',
        '30',
        '10,20',
        none,
        none,
        '1,10',
        ...objects,
      ],
    ]);
  });

  test('made while joining come before the calls of whoever awaits init', async () => {
    const job = await startJob(2, { join: false, env });
    const results = await job.run(({ api, rank }) => {
      const joined = api.init();
      if (rank === 1) return joined.then(() => Promise.all([api.allreduce(1), api.allreduce(10)]));
      const later = joined.then((communicator) => communicator.allreduce(10));
      return Promise.all([api.allreduce(1), later]);
    });
    expect(results).toEqual(Array(2).fill([2, 20]));
  });

  test('do not join again after a close', async () => {
    const seen = await alone(async ({ api, failureOf }) => {
      await (await api.init()).close();
      return failureOf(api.allreduce(1));
    });
    expect(seen).toMatchObject({
      name: 'CollectiveError',
      message: expect.stringMatching(/init\(/),
    });
  });

  test('do not join in a program that uses connect', async () => {
    const seen = await alone(async ({ api, failureOf }) => {
      await api.connect({ id: api.createId(), rank: 0, size: 1 });
      return failureOf(api.allreduce(1));
    });
    expect(seen).toMatchObject({
      name: 'CollectiveError',
      message: expect.stringMatching(/init\(/),
    });
  });

  test('do not join in a worker thread', async () => {
    const seen = await alone(async ({ require }) => {
      const { Worker } = require('node:worker_threads');
      const program = `
        const { parentPort, workerData } = require('node:worker_threads');
        require(workerData).allreduce(1).catch((error) => error.message).then((it) => parentPort.postMessage(it));`;
      const workerData = require.resolve('node-collectives');
      const worker = new Worker(program, { eval: true, workerData });
      return new Promise((resolve, reject) => worker.on('message', resolve).on('error', reject));
    });
    expect(seen).toMatch(/init\(|connect\(/);
  });

  test('reject, and never throw, when joining fails', async () => {
    const seen = await alone(({ api, failureOf }) => {
      process.env.COLLECTIVES_TIMEOUT = 'never';
      return Promise.all([failureOf(api.allreduce(1)), failureOf(api.barrier())]);
    });
    expect(seen).toEqual(Array(2).fill(invalid('COLLECTIVES_TIMEOUT')));
  });
});
