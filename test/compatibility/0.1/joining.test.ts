// The options of init() and connect(), and the variables that stand for them.
import { backends, connect, createId, init, type Options } from 'node-collectives';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { freePort } from './support.js';

afterEach(() => void vi.unstubAllEnvs());

async function open(joining: ReturnType<typeof init>) {
  const comm = await joining;
  onTestFinished(() => comm.close());
  return comm;
}

const pair = (options: Options, id = createId()) =>
  Promise.all([0, 1].map((rank) => open(connect({ id, rank, size: 2, ...options }))));

test('with no launcher, init() makes a job of one rank', async () => {
  const comm = await open(init({ backend: 'cpu' }));
  const { rank, size, localRank, localSize, device } = comm;
  expect([rank, size, localRank, localSize, device]).toEqual([0, 1, 0, 1, undefined]);
  const defaults = { timeout: 600_000, joinTimeout: 600_000, reproducible: false, check: true };
  expect(await init({ backend: 'auto', ...defaults })).toBe(comm);
});

// A later init() rejects options that contradict the open communicator's, and so reveals them.
test.each([
  ['BACKEND', 'mock', { backend: 'mock' }, { backend: 'cpu' }],
  ['TIMEOUT', '70000', { timeout: 70_000, joinTimeout: 70_000 }, { timeout: 80_000 }],
  ['TIMEOUT', 'Infinity', { timeout: Infinity }, { timeout: 80_000 }],
  ['JOIN_TIMEOUT', '70000', { joinTimeout: 70_000 }, { joinTimeout: Infinity }],
  ['REPRODUCIBLE', '1', { reproducible: true }, { reproducible: false }],
  ['REPRODUCIBLE', 'True', { reproducible: true }, { reproducible: false }],
  ['CHECK', '0', { check: false }, { check: true }],
  ['CHECK', 'FALSE', { check: false }, { check: true }],
] as const)(
  'COLLECTIVES_%s=%s counts, unless an option is given',
  async (name, text, meant, other) => {
    vi.stubEnv('COLLECTIVES_BACKEND', 'mock');
    vi.stubEnv(`COLLECTIVES_${name}`, text);
    const first = await open(init());
    expect(await init(meant)).toBe(first);
    await expect(init(other)).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
    await first.close();
    const second = await open(init(other));
    expect(await init(other)).toBe(second);
    await expect(init(meant)).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
  },
);

test('connect() joins a group whose rank 0 listens at an address', async () => {
  const id = createId({ host: '127.0.0.1', port: await freePort() });
  const ranks = await pair({ backend: 'mock', check: false, reproducible: true }, id);
  expect(await Promise.all(ranks.map((comm) => comm.allreduce(comm.rank + 1)))).toEqual([3, 3]);
});

test('timeout limits a call, and names the rank that never made it', async () => {
  const [first] = await pair({ backend: 'cpu', timeout: 100, joinTimeout: 30_000 });
  await expect(first!.barrier()).rejects.toMatchObject({ code: 'ERR_TIMEOUT', ranks: [1] });
});

test('joinTimeout limits joining, and names the rank that never came', async () => {
  const alone = connect({ id: createId(), rank: 0, size: 2, backend: 'cpu', joinTimeout: 500 });
  // On a busy machine, rank 0 may be late too.
  const ranks = expect.arrayContaining([1]);
  await expect(alone).rejects.toMatchObject({ code: 'ERR_RENDEZVOUS', ranks });
});

test('backends() lists each backend, and why one is not available', async () => {
  const list = await backends();
  for (const name of ['cpu', 'mock', 'mpi', 'bkcl', 'hccl']) {
    const { available, reason, devices } = list.find((backend) => backend.name === name)!;
    expect(available).toEqual(name === 'cpu' || name === 'mock' ? true : expect.any(Boolean));
    expect(reason).toEqual(available ? undefined : expect.any(String));
    expect(devices).toEqual(expect.any(Array));
  }
});
