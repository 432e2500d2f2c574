// What NCCL does differently from the other libraries: calls in progress, abort, and its numbering.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Communicator } from 'node-collectives';
import { expect, test } from 'vitest';
import { stop } from '../faults/support.js';
import { simEnvironment } from '../sim/index.mjs';
import type { Fault } from '../sim/probe.cjs';
import { startJob, type Context, type Job, type Rank } from '../support/job.js';
import { execute, type Environment } from '../support/processes.js';
import { threadOf } from '../support/threads.js';
import { NOTHING_HELD, onStandIn, reportsOf, type Probe } from './stand-in.js';

const CLEAN = { status: 0, signal: null };
const STAYS_IN_PROGRESS = { call: 'ncclLaunch', effect: 'skip', times: Infinity } as const;
// Calls that are checked together also settle together.
const CALLS_APART = { check: false };

const inject = (rank: Rank, ...faults: Fault[]) =>
  rank.run(
    ({ require }, faults) => (require('../sim/probe.cjs') as Probe).inject(...faults),
    faults,
  );
const reportOf = (rank: Rank) =>
  rank.run(({ require }) => (require('../sim/probe.cjs') as Probe).report());

/** Leaves two arrays on the card, whose first reduction has had its self-check. */
async function prepare({ communicator, state }: Context) {
  const arrays = [0, 1].map(() => communicator.device!.alloc('float32', 100));
  await communicator.allreduce(arrays[0]!);
  for (const array of arrays) await array.write(new Float32Array(100).fill(1));
  state.arrays = arrays;
}

/** Reduces that many of those arrays at once. Each gives its sum or its error's code. */
function reduce({ communicator, state }: Context, count: number) {
  const arrays = (state.arrays as Float32Array[]).slice(0, count);
  const outcomes = arrays.map((array) =>
    communicator.allreduce(array).then(
      () => 'succeeded',
      ({ code }: { code: string }) => code,
    ),
  );
  state.outcomes = outcomes;
}
const outcomeOf = ({ state }: Context, call: number) => (state.outcomes as Promise<string>[])[call];

test('a call that is still in progress is not taken for finished, though its stream is idle', async () => {
  const job = await startJob(2, onStandIn('nccl', {}, { timeout: 1000, joinTimeout: 40_000 }));
  await job.run(prepare);
  for (const rank of job.ranks) await inject(rank, STAYS_IN_PROGRESS);
  await job.run(reduce, 1);
  expect(await job.run(outcomeOf, 0)).toEqual(['ERR_TIMEOUT', 'ERR_TIMEOUT']);
  await expect
    .poll(() => reportsOf(job))
    .toMatchObject(Array(2).fill({ calls: { ncclCommAbort: 1 } }));
  expect(await job.finish(), job.stderr).toEqual([CLEAN, CLEAN]);
});

test('a launch that waits for its peers does not keep the call before it from settling', async () => {
  const job = await startJob(2, onStandIn('nccl', {}, CALLS_APART));
  await job.run(prepare);
  for (const rank of job.ranks) await inject(rank, { ...STAYS_IN_PROGRESS, after: 1 });
  await job.run(reduce, 2);
  expect(await job.run(outcomeOf, 0)).toEqual(['succeeded', 'succeeded']);
  for (const rank of job.ranks) await inject(rank);
  expect(await job.run(outcomeOf, 1)).toEqual(['succeeded', 'succeeded']);
});

test('a launch that fails also fails the call before it, whose kernel it stopped', async () => {
  const job = await startJob(2, onStandIn('nccl'));
  await job.run(prepare);
  await inject(job.ranks[0]!, { call: 'ncclLaunch', after: 1 });
  await inject(job.ranks[1]!, STAYS_IN_PROGRESS);
  await job.run(reduce, 2);
  expect(await job.run(outcomeOf, 0)).toEqual(['ERR_BACKEND', 'ERR_BACKEND']);
});

test('a rank waits for its peers to fail before it aborts, but not for one that is stopped', async () => {
  const job = await startJob(2, onStandIn('nccl'));
  const [rank, peer] = job.ranks as [Rank, Rank];
  await job.run(prepare);
  await inject(peer, STAYS_IN_PROGRESS);
  const launches = (await reportOf(rank)).calls.ncclLaunch!;
  await job.run(reduce, 1);
  await expect.poll(async () => (await reportOf(rank)).calls.ncclLaunch).toBeGreaterThan(launches);
  await stop(peer);

  const waited = await rank.run(async ({ communicator, require, sleep, state }) => {
    const { report } = require('../sim/probe.cjs') as Probe;
    const start = performance.now();
    communicator.abort();
    while (!report().calls.ncclCommAbort) await sleep(5);
    const waited = performance.now() - start;
    for (const array of state.arrays as { free(): void }[]) array.free();
    await communicator.close();
    return waited;
  });
  expect(waited).toBeGreaterThan(900);
  await expect.poll(() => reportOf(rank)).toMatchObject({ held: NOTHING_HELD, misuses: [] });
});

/** Lets a rank's mesh read its sockets only when its other threads have nothing to do. */
function starveMesh(rank: Rank) {
  const { pid } = rank;
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const core = /^Cpus_allowed_list:\s*(\d+)/m.exec(status)![1]!;
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', core, String(pid)]);
  execFileSync('chrt', ['--idle', '--pid', '0', threadOf(rank, 'coll-mesh')]);
}

/** Has the first rank abort that many calls while its peers are stopped. Gives their first outcomes. */
async function abortBesideStoppedPeers(job: Job, calls: number) {
  const [rank, ...peers] = job.ranks as [Rank, ...Rank[]];
  const callsOf = async (each: Rank) => (await reportOf(each)).calls;
  const counts = await Promise.all(job.ranks.map(callsOf));
  const hasLaunched = (index: number) =>
    expect
      .poll(async () => (await callsOf(job.ranks[index]!)).ncclAllReduce)
      .toBe(counts[index]!.ncclAllReduce! + calls);
  await inject(rank, STAYS_IN_PROGRESS);
  await job.run(reduce, calls);
  for (const [index, peer] of peers.entries()) {
    await hasLaunched(index + 1);
    await sleep(100);
    starveMesh(peer);
    await stop(peer);
  }
  await inject(rank);
  await hasLaunched(0);
  await sleep(100);
  if (calls > 1) expect(await rank.run(outcomeOf, 0)).toBe('succeeded');
  await rank.run(({ communicator }) => communicator.abort());
  await expect.poll(() => callsOf(rank), { timeout: 10_000 }).toMatchObject({ ncclCommAbort: 1 });

  const outcomes = [];
  for (const peer of peers) {
    peer.kill('SIGCONT');
    outcomes.push(await peer.run(outcomeOf, 0));
  }
  return outcomes;
}

// The stand-in moves a long array in several steps, so no rank finishes it while another is stopped.
async function addLongArray({ communicator, state }: Context, index: number) {
  const array = communicator.device!.alloc('float32', 1 << 21);
  (state.arrays as unknown[])[index] = await communicator.allreduce(array);
}

test.for([
  ['that call', 1],
  ['a later call, having finished that one', 2],
] as const)("a stopped rank's call fails if its peer has aborted %s", async ([, calls]) => {
  const job = await startJob(4, onStandIn('nccl', {}, CALLS_APART));
  await job.run(prepare);
  await job.run(addLongArray, calls - 1);
  expect(await abortBesideStoppedPeers(job, calls)).toEqual(Array(3).fill('ERR_ABORTED'));
});

test('a start that waits for a dead rank is aborted', async () => {
  const faults = [{ call: 'ncclCommInitRankConfig', effect: 'hang' } as const];
  const env = (rank: number) => simEnvironment('nccl', { faults: rank === 1 ? faults : [] });
  const job = await startJob(2, { env, join: false });
  const [survivor, victim] = job.ranks as [Rank, Rank];
  await job.run(({ api, state, failureOf }) => void (state.failure = failureOf(api.init())));
  await expect.poll(() => reportOf(survivor)).toMatchObject({ held: { communicators: 1 } });
  victim.kill();
  expect(await survivor.run(({ state }) => state.failure)).toMatchObject({ ranks: [1] });
  await expect.poll(() => reportOf(survivor)).toMatchObject({ held: NOTHING_HELD, misuses: [] });
});

test('seven communicators of one GPU stay busy at once', async () => {
  const job = await startJob(3, onStandIn('nccl'));
  const sums = await job.run(async ({ communicator }) => {
    const splits = Array.from({ length: 6 }, () => communicator.split({ color: 0 }));
    const groups = [communicator, ...(await Promise.all(splits))] as Communicator[];
    const calls = groups.flatMap((group, index) =>
      Array.from({ length: 10 }, () => group.allreduce(new Int32Array(100).fill(index))),
    );
    return [...new Set((await Promise.all(calls)).flatMap((sum) => [...sum]))];
  });
  expect(sums).toEqual(Array(3).fill([0, 3, 6, 9, 12, 15, 18]));
});

const CARDS_USED = `require('node-collectives').init().then(async (communicator) => {
  const { cards } = require('./test/sim/probe.cjs').report();
  const all = await communicator.allgatherObject([communicator.device.index, ...cards]);
  if (communicator.rank === 0) console.log(communicator.backend, JSON.stringify(all));
})`;

function runOnMixedGpus(list: string, env: Environment) {
  const sim = [process.execPath, 'test/sim/run.mjs', '--variant', 'mixed-gpus', 'nccl'];
  const run = ['collectives', 'run', '--gpus', list, process.execPath, '-e', CARDS_USED];
  return execute([...sim, ...run], { env });
}

test.for([
  {},
  { CUDA_VISIBLE_DEVICES: 'GPU-7,GPU-5a5,GPU-2' },
  { CUDA_VISIBLE_DEVICES: '7,5,2', CUDA_DEVICE_ORDER: 'PCI_BUS_ID' },
])("--gpus takes nvidia-smi's cards where CUDA counts otherwise, with %j", async (env) => {
  const { status, stdout, stderr } = await runOnMixedGpus('2,5', env);
  expect([status, stdout], stderr).toEqual([0, expect.stringContaining('nccl [[2,2],[5,5]]')]);
});

test('a GPU that CUDA does not see is an error with the fix', async () => {
  const { stderr } = await runOnMixedGpus('2', { CUDA_VISIBLE_DEVICES: '2' });
  expect(stderr).toMatch(/CUDA_DEVICE_ORDER=PCI_BUS_ID.*ERR_UNAVAILABLE/s);
});

test("a framework's current context is left as it was, and its memory can be reduced", async () => {
  const job = await startJob(2, { env: simEnvironment('nccl'), join: false });
  const seen = await job.run(async ({ api, rank, require }) => {
    const { call } = require('../sim/probe.cjs') as Probe;
    const [own, other, address, current] = [0, 1, 2, 3].map(() => new BigUint64Array(1));
    call('cuInit', 0);
    call('cuDevicePrimaryCtxRetain', own!, rank);
    call('cuCtxSetCurrent', own![0]!);
    call('cuMemAlloc_v2', address!, 8);
    call('cuDevicePrimaryCtxRetain', other!, 6);
    call('cuCtxSetCurrent', other![0]!);

    const communicator = await api.init();
    communicator.device!.alloc('float32', 2).free();
    const array = communicator.device!.wrap(address![0]!, 'float32', 2);
    await array.write(Float32Array.of(rank + 1, 10));
    const sum = await (await communicator.allreduce(array)).read();
    call('cuCtxGetCurrent', current!);
    return { sum, isUnchanged: current![0] === other![0] };
  });
  expect(seen).toEqual(Array(2).fill({ sum: Float32Array.of(3, 20), isUnchanged: true }));
});

test('two ranks share one GPU only when a test asks for that', async () => {
  const env = simEnvironment('nccl', { cards: 1 });
  await expect(startJob(2, { env })).rejects.toThrow(/card of its own/);
  const job = await startJob(2, { env, nodeFlags: ['--require', './test/gpu/share-gpu.cjs'] });
  expect(await job.run(({ communicator }) => communicator.allreduce(2))).toEqual([4, 4]);
});
