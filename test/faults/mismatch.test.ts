// Ranks that make different calls all reject, write nothing, and can go on.
import { describe, expect, test } from 'vitest';
import { startJob, useJob, type Context } from '../support/job.js';
import { BACKENDS, expectBlame, on } from './support.js';

interface Call {
  method: 'allreduce' | 'broadcast' | 'reduce' | 'allgather' | 'barrier' | 'allgatherObject';
  dtype: 'float32' | 'int32' | 'uint16';
  /** Several make a fused list. */
  lengths: number[];
  options: Record<string, unknown>;
}

const USUAL: Call = { method: 'allreduce', dtype: 'float32', lengths: [100], options: {} };

/** What most ranks pass and how it is shown, then the same for the odd one out. */
type Case = [Partial<Call>, string, Partial<Call>, string];

const counts = (usual: number, odd: number): Case => [
  { lengths: [usual] },
  `float32[${usual}]`,
  { lengths: [odd] },
  `float32[${odd}]`,
];

const CASES: Record<string, Case> = {
  'counts of 100 and 200': counts(100, 200),
  'counts of 0 and 1': counts(0, 1),
  'counts of 1 and 0': counts(1, 0),
  'counts one apart in a million': counts(1_000_000, 1_000_001),
  'a few elements and a million': counts(4, 1_000_000),
  // These are the sizes at which the algorithm changes: the data that fits in the cpu backend's
  // call header, its two eager limits, its pipeline slot, and a card's chunk.
  ...Object.fromEntries(
    [32, 2 ** 12, 2 ** 14, 2 ** 18, 2 ** 22].map((bytes) => [
      `counts either side of ${bytes} bytes`,
      counts(bytes / 4, bytes / 4 + 1),
    ]),
  ),
  'dtypes of equal width': [{}, 'float32[100]', { dtype: 'int32' }, ' allreduce(int32[100]'],
  'the two 16-bit floats': [
    { dtype: 'uint16', options: { dtype: 'float16' } },
    '(float16[100]',
    { dtype: 'uint16', options: { dtype: 'bfloat16' } },
    '(bfloat16[100]',
  ],
  ops: [{}, 'op sum', { options: { op: 'max' } }, 'op max'],
  roots: [
    { method: 'broadcast' },
    'root 0',
    { method: 'broadcast', options: { root: 2 } },
    'root 2',
  ],
  operations: [{}, 'allreduce(', { method: 'reduce' }, ' reduce('],
  'a collective and a barrier': [{}, 'allreduce(', { method: 'barrier' }, 'barrier()'],
  'an array and an object': [
    { method: 'allgather', lengths: [2] },
    'allgather(',
    { method: 'allgatherObject' },
    'allgatherObject()',
  ],
  names: [{ options: { name: 'loss' } }, '"loss"', { options: { name: 'lose' } }, '"lose"'],
  'a name and none': [{ options: { name: 'loss' } }, '"loss"', {}, 'op sum)'],
  'lists of equal total length': [
    { lengths: [10, 20, 30] },
    'array 1 is float32[20]',
    { lengths: [10, 30, 20] },
    'array 1 is float32[30]',
  ],
};

/** Makes a call that must fail, and then a correct one. */
async function callMismatched(
  { communicator, rank, failureOf }: Context,
  { call, shared, sync }: { call: Call; shared: boolean; sync: boolean },
) {
  const { method, dtype, lengths, options } = call;
  const Class = { float32: Float32Array, int32: Int32Array, uint16: Uint16Array }[dtype];
  const arrays = lengths.map((length) =>
    (shared ? communicator.alloc(dtype, length) : new Class(length)).fill(rank + 1),
  );
  const methods = communicator as unknown as Record<string, (...args: unknown[]) => unknown>;
  const args = method === 'barrier' ? [] : [arrays.length > 1 ? arrays : arrays[0], options];
  const failure = await failureOf(() => methods[sync ? `${method}Sync` : method]!(...args));
  const next = await communicator.allreduce(new Float32Array(5000).fill(rank + 1));
  const untouched = arrays.every((array) => array.every((value: number) => value === rank + 1));
  return { failure, untouched, recovered: next.every((value) => value === 6) };
}

describe.each(BACKENDS)('%s', (backend) => {
  const job = useJob(3, () => on(backend));

  async function failuresOf(calls: Partial<Call>[], shared = false, sync = false) {
    const tasks = calls.map((call) => ({ call: { ...USUAL, ...call }, shared, sync }));
    const results = await job.runEach(callMismatched, tasks);
    expect(results).toMatchObject(Array(3).fill({ untouched: true, recovered: true }));
    return results.map(({ failure }) => failure);
  }

  test.each(Object.entries(CASES))('%s', async (_, [usual, usualText, odd, oddText]) => {
    for (const [oddRank, others, shared, sync] of [
      [0, 'ranks 1, 2', false, false],
      [2, 'ranks 0, 1', true, true],
    ] as const) {
      const calls = [0, 1, 2].map((rank) => (rank === oddRank ? odd : usual));
      const failures = await failuresOf(calls, shared, sync);
      expectBlame(failures, 'ERR_MISMATCH', [oddRank]);
      for (const { message } of failures) {
        const lineOf = (who: string) => message.split('\n').find((it) => it.includes(`${who}:`));
        expect(lineOf(others)).toContain(usualText);
        expect(lineOf(`rank ${oddRank}`)).toContain(oddText);
      }
    }
  });

  test('when no two ranks agree, the lowest counts as right', async () => {
    const failures = await failuresOf([{ lengths: [1] }, { lengths: [2] }, { lengths: [3] }]);
    expectBlame(failures, 'ERR_MISMATCH', [1, 2]);
  });

  test('a refused call takes its turn, and its rank is blamed even in a majority', async () => {
    const refused = { options: { op: 'mean' } };
    for (const [calls, culprits] of [
      [[{}, refused, {}], [1]],
      [
        [refused, refused, {}],
        [0, 1],
      ],
    ] as [Partial<Call>[], number[]][]) {
      for (const [rank, failure] of (await failuresOf(calls)).entries()) {
        if (culprits.includes(rank)) expect(failure.code).toBe('ERR_INVALID_ARGUMENT');
        else expectBlame([failure], 'ERR_MISMATCH', culprits);
        expect(failure.message).toContain('"mean"');
      }
    }
  });

  test('a mismatch among queued calls costs only that call', async () => {
    const results = await job.run(async ({ communicator, rank }) => {
      const calls = [300_000, rank === 1 ? 7 : 300_000, 300_000].map((length) =>
        communicator.allreduce(new Int32Array(length).fill(rank + 1)),
      );
      return (await Promise.allSettled(calls)).map((call) =>
        call.status === 'fulfilled' ? [...new Set(call.value)] : (call.reason as Error).name,
      );
    });
    expect(results).toEqual(Array(3).fill([[6], 'CollectiveError', [6]]));
  });

  test('a send and its receive that differ fail on those two ranks alone', async () => {
    const results = await job.run(async ({ communicator, rank, failureOf }) => {
      const data = new Int32Array(rank === 0 ? 100 : 200).fill(rank);
      const pass = (array: Int32Array) =>
        rank === 0 ? communicator.send(array, { to: 1 }) : communicator.recv(array, { from: 0 });
      const failure = rank < 2 ? await failureOf(pass(data)) : undefined;
      const untouched = data.every((value) => value === rank);
      if (rank < 2) await pass(data.subarray(0, 50));
      return { failure, untouched, first: data[0], sum: await communicator.allreduce(1) };
    });
    expect(results).toMatchObject([0, 0, 2].map((first) => ({ first, untouched: true, sum: 3 })));
    const failures = results.flatMap(({ failure }) => failure ?? []);
    expectBlame(failures, 'ERR_MISMATCH', [1]);
    for (const { message } of failures) expect(message).toMatch(/int32\[100\].*int32\[200\]/s);
  });
});

test('with check: false, a refused call fails the communicator on every rank', async () => {
  const job = await startJob(2, on('mock', { check: false }));
  const failures = await job.run(async ({ communicator, rank, failureOf }) => {
    await failureOf(communicator.allreduce(new Int32Array(4), { op: rank ? 'avg' : 'sum' }));
    return failureOf(communicator.allreduce(new Int32Array(4)));
  });
  expectBlame(failures, 'ERR_MISMATCH', [1]);
});
