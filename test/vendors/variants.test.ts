// Whatever a library lacks or gets wrong, every pair gives the right answer, and the pairs that the
// library does have are left to it.
import type { DType, Op } from 'node-collectives';
import { expect, test } from 'vitest';
import { DTYPES, reduce, isFloat, opsOf, tolerance } from '../conformance/reference.js';
import { operands } from '../conformance/values.js';
import { compare } from '../conformance/verify.js';
import { startJob } from '../support/job.js';
import { onStandIn, type Vendor } from './stand-in.js';

const SIZE = 3;
// Even of bytes, three such pieces are too long to travel in the consistency check.
const PIECE = 23;
const FLOATS: DType[] = ['float16', 'bfloat16', 'float32'];
const HCCL_OPS: Op[] = ['sum', 'max', 'min'];
const BKCL_OPS: Op[] = [...HCCL_OPS, 'prod'];

const pairs = (dtypes: DType[], ops: Op[]) =>
  dtypes.flatMap((dtype) => ops.map((op) => `${dtype} ${op}`));

const P800 = [...pairs([...FLOATS, 'int32', 'int64'], BKCL_OPS), ...pairs(FLOATS, ['avg'])];
const GAUDI = pairs([...FLOATS, 'int32', 'uint32'], HCCL_OPS);
const P800_PRODUCTS = P800.filter((pair) => pair.endsWith('prod'));

interface Variant {
  vendor: Vendor;
  variant: string;
  /** The pairs that the library accepts, and those of them that it gets wrong. */
  accepted: string[];
  wrong?: string[];
}

const VARIANTS: Variant[] = [
  { vendor: 'hccl', variant: '1.21', accepted: GAUDI },
  { vendor: 'hccl', variant: '1.20', accepted: GAUDI },
  { vendor: 'hccl', variant: '1.19', accepted: pairs(FLOATS, HCCL_OPS) },
  { vendor: 'bkcl', variant: 'p800', accepted: P800 },
  { vendor: 'bkcl', variant: 'r200', accepted: pairs(['float16', 'float32', 'int32'], BKCL_OPS) },
  { vendor: 'bkcl', variant: 'k200', accepted: pairs(['float32'], BKCL_OPS) },
  { vendor: 'bkcl', variant: 'no-reduce', accepted: P800 },
  {
    vendor: 'bkcl',
    variant: 'no-product',
    accepted: P800.filter((pair) => !P800_PRODUCTS.includes(pair)),
  },
  { vendor: 'bkcl', variant: 'wrong-product', accepted: P800, wrong: P800_PRODUCTS },
  { vendor: 'bkcl', variant: 'lossy-int32', accepted: P800, wrong: pairs(['int32'], BKCL_OPS) },
];

const CASES = DTYPES.flatMap((dtype, seed) =>
  opsOf(dtype).map((op) => {
    const inputs = operands(dtype, { length: PIECE * SIZE, size: SIZE, seed, edgeCases: false });
    const expected = {
      dtype,
      values: reduce(dtype, op, inputs),
      tolerance: isFloat(dtype) ? tolerance(dtype, op, inputs) : undefined,
    };
    return { name: `${dtype} ${op}`, dtype, op, inputs, expected };
  }),
);

test.for(VARIANTS)('$vendor $variant', async ({ vendor, variant, accepted, wrong = [] }) => {
  const job = await startJob(SIZE, onStandIn(vendor, { variant }));
  const byRank = await job.run(
    async ({ communicator, rank, require }, cases) => {
      const { routeOf } = require('../../dist/api/internals.js');
      const seen = [];
      for (const { dtype, op, inputs } of cases) {
        const options = { op, dtype: dtype.endsWith('float16') ? dtype : undefined } as { op: Op };
        const input = inputs[rank]!;
        seen.push({
          all: await communicator.allreduce(input.slice(), options),
          rooted: await communicator.reduce(input.slice(), { ...options, root: 1 }),
          piece: await communicator.reduceScatter(input, options),
          route: routeOf(communicator, dtype, op) as string,
        });
      }
      return seen;
    },
    CASES.map(({ dtype, op, inputs }) => ({ dtype, op, inputs })),
  );

  for (const [index, { name, expected }] of CASES.entries()) {
    const seen = byRank.map((results) => results[index]!);
    const route = accepted.includes(name) ? 'native' : 'composed';
    for (const [rank, { all, piece, route: taken }] of seen.entries()) {
      expect(`${name}: ${taken}`).toBe(`${name}: ${wrong.includes(name) ? 'distrusted' : route}`);
      compare(`allreduce of ${name}`, all, expected);
      compare(`reduceScatter of ${name}`, piece, {
        dtype: expected.dtype,
        values: expected.values.slice(PIECE * rank, PIECE * (rank + 1)),
        tolerance: expected.tolerance?.slice(PIECE * rank, PIECE * (rank + 1)),
      });
    }
    compare(`reduce of ${name}`, seen[1]!.rooted!, expected);
  }

  expect(await job.finish()).toEqual(job.ranks.map(() => ({ status: 0, signal: null })));
  if (wrong.length === 0) expect(job.stderr).toBe('');
  for (const pair of wrong) {
    const [dtype, op] = pair.split(' ');
    expect(job.stderr).toMatch(new RegExp(`Warning(?=.*\\b${dtype}\\b)(?=.*\\b${op}\\b)`));
  }
});
