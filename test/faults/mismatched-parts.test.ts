// Ranks whose counts, keys or kinds of scan differ all reject, write nothing, and can go on.
import { describe, expect, test } from 'vitest';
import { useJob, type Context } from '../support/job.js';
import { BACKENDS, expectBlame, on } from './support.js';

/** A method, its data and its options. The data's arrays hold only ones. */
type Call = [method: string, data: unknown, options?: object];
/** The call of ranks 0 and 1 and what the message says of it, then the same for rank 2. */
type Case = [Call, string, Call, string];

const ones = (length: number) => new Int32Array(length).fill(1);
const tied = ones(2);

const records = (usual: object, usualText: string, odd: object, oddText: string): Case => [
  ['allreduce', usual],
  usualText,
  ['allreduce', odd],
  oddText,
];

const CASES: Record<string, Case> = {
  'counts with the same sum and the same largest': [
    ['reduceScatter', ones(9000), { counts: [5000, 1000, 3000] }],
    'counts[1] is 1000',
    ['reduceScatter', ones(9000), { counts: [5000, 3000, 1000] }],
    'counts[1] is 3000',
  ],
  "counts that each fit the rank's own data": [
    ['allgather', ones(2), { counts: [2, 2, 3], out: new Int32Array(7) }],
    'counts[0] is 2',
    ['allgather', ones(3), { counts: [1, 3, 3], out: new Int32Array(7) }],
    'counts[0] is 1',
  ],
  'counts and none': [
    ['gather', ones(2), { counts: [2, 2, 1] }],
    'gather(uneven pieces of int32',
    ['gather', ones(2)],
    'gather(int32[2]',
  ],
  "an alltoallv's dtypes": [
    ['alltoallv', ones(3), { counts: [1, 1, 1], out: new Int32Array(3) }],
    'alltoallv(int32',
    ['alltoallv', Uint32Array.of(1, 1, 1), { counts: [1, 1, 1] }],
    'alltoallv(uint32',
  ],
  'an alltoallv and an alltoall of as many bytes as its counts take': [
    ['alltoallv', ones(18), { counts: [6, 6, 6] }],
    'alltoallv(',
    ['alltoall', ones(18)],
    'alltoall(',
  ],
  'an inclusive and an exclusive scan': [
    ['scan', ones(3)],
    ' scan(',
    ['scan', ones(3), { exclusive: true }],
    ', exclusive)',
  ],
  'a key spelt differently': records(
    { dense: { bias: ones(2) } },
    'dense.bias',
    { dense: { bais: ones(2) } },
    'dense.bais',
  ),
  'a missing key': records(
    { a: ones(2), stats: { loss: 1, seen: 1 } },
    'stats.seen is a number',
    { a: ones(2), stats: { loss: 1 } },
    'has no stats.seen',
  ),
  'a key with a dot and a nested one': records({ a: { b: 1 } }, 'a.b', { 'a.b': 1 }, '["a.b"]'),
  'a number and a bigint': records({ n: 1 }, 'n is a number', { n: 1n }, 'n is a bigint'),
  'lengths that are swapped between keys': records(
    { a: ones(2), b: [ones(3)] },
    'a is int32[2]',
    { a: ones(3), b: [ones(2)] },
    'a is int32[3]',
  ),
  'arrays that are tied on one rank only': records(
    { a: ones(2), b: ones(2) },
    'b is int32[2]',
    { a: tied, b: tied },
    'b is the same array as a',
  ),
  'a record and a list': records({ 0: ones(2) }, 'a record', [ones(2)], 'a list of 1'),
};

async function callMismatched({ communicator, failureOf }: Context, [method, ...args]: Call) {
  const methods = communicator as unknown as Record<string, (...args: unknown[]) => unknown>;
  const failures = [];
  for (const name of [method, `${method}Sync`])
    failures.push(await failureOf(() => methods[name]!(...args)));
  return { failures, args, next: await communicator.allreduce({ ranks: 1 }) };
}

describe.each(BACKENDS)('%s', (backend) => {
  const job = useJob(3, () => on(backend));

  test.each(Object.entries(CASES))('%s', async (_, [usual, usualText, odd, oddText]) => {
    const calls = [usual, usual, odd];
    const results = await job.runEach(callMismatched, calls);
    for (const [rank, { failures, args, next }] of results.entries()) {
      expect({ args, next }).toEqual({ args: calls[rank]!.slice(1), next: { ranks: 3 } });
      expectBlame(failures, 'ERR_MISMATCH', [2]);
      for (const { message } of failures) {
        const lineOf = (who: string) => message.split('\n').find((it) => it.includes(`${who}:`));
        expect(lineOf('ranks 0, 1')).toContain(usualText);
        expect(lineOf('rank 2')).toContain(oddText);
      }
    }
  });
});
