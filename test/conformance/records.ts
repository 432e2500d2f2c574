// The fused calls on a record, and on a list in the collectives that have a root.
import fc from 'fast-check';
import type { DType, Op } from 'node-collectives';
import { test } from 'vitest';
import { anyCount, anyLocation, anySeed, forAll, forEachRank } from './arbitraries.js';
import { predict, stepOf, type Case } from './model.js';
import type { Part } from './suite.js';
import { verify, type Location, type Prediction, type Shape, type Subject } from './verify.js';

type Call = Pick<Case, 'collective' | 'op' | 'root'>;

interface Leaf {
  dtype: DType;
  count: number;
  seed: number;
  locations: Location[];
}

/** `embedding` is tied, and the keys with dots and brackets read like the paths of others. */
const SHAPE: Shape = {
  loss: 'loss',
  embedding: 'embedding',
  dense: { kernel: 'kernel', step: 'step', inner: { bias: 'bias', rate: 'rate', none: {} } },
  'dense.kernel': 'mask',
  layers: ['first', 'embedding', 'second'],
  'layers[0]': 'seen',
  empty: [],
  '': 'unnamed',
  output: { embedding: 'embedding' },
};
const ARRAYS = ['embedding', 'kernel', 'bias', 'mask', 'first', 'second'];
const SCALARS = ['loss', 'step', 'rate', 'seen', 'unnamed'];

/** Gives each rank the keys in another order, at every level. */
function reordered(shape: Shape, rank: number): Shape {
  const entries = Object.entries(shape).map(([key, value]) => {
    const isRecord = typeof value !== 'string' && !Array.isArray(value);
    return [key, isRecord ? reordered(value, rank) : value] as const;
  });
  entries.push(...entries.splice(0, rank >> 1));
  return Object.fromEntries(rank % 2 ? entries.toReversed() : entries);
}

/** A fused call does to each leaf what a call of its own would. With no shape, it takes a list. */
function verifyFused(
  subject: Subject,
  call: Call,
  leaves: Record<string, Leaf>,
  syncs: boolean[],
  shape?: Shape,
): Promise<void> {
  const byLeaf = Object.entries(leaves).map(([role, { locations, ...leaf }]) => {
    const forms = locations.map((data) => ({ sync: false, data, other: 'absent' as const }));
    return { role, predictions: predict(subject, { ...call, ...leaf, forms }) };
  });
  const byRank = syncs.map((sync, rank): Prediction[] => {
    const arrays: Prediction['step']['arrays'] = {};
    const written: Prediction['written'] = {};
    for (const { role, predictions } of byLeaf) {
      const own = predictions[rank]!;
      arrays[role] = own.step.arrays.data!;
      if (own.returned !== 'nothing') written[role] = own.written[own.returned]!;
    }
    const { collective, op, root } = call;
    const form = shape ? { record: reordered(shape, rank) } : { list: true };
    const step = stepOf(collective, sync, { options: { op, root }, arrays, ...form });
    const getsNothing = collective === 'reduce' && rank !== (root ?? 0);
    return [{ step, returned: getsNothing ? 'nothing' : shape ? 'new' : 'data', written }];
  });
  return verify(subject, byRank);
}

/** A call's Uint16Arrays all hold the same dtype, so each of these has only one such. */
function dtypesFor(op: Op | undefined): { arrays: DType[]; scalars: DType[] } {
  if (op === 'avg') return { arrays: ['float32', 'float16', 'float64'], scalars: ['float64'] };
  if (op === 'xor') return { arrays: ['int32', 'uint8', 'uint16', 'uint64'], scalars: ['int64'] };
  return {
    arrays: ['float32', 'int8', 'bfloat16', 'float64', 'int64', 'uint32'],
    scalars: ['float64', 'int64'],
  };
}

export const records: Part = ({ subject, runs, longBytes }) => {
  const last = subject.size - 1;
  const syncs = forEachRank(subject, fc.boolean());
  const asScalar = fc.constant<Location>({ memory: 'scalar', margin: 0 });
  const anyLeaf = (dtype: DType, count: fc.Arbitrary<number>, location = anyLocation(subject)) =>
    fc.record({
      dtype: fc.constant(dtype),
      count,
      seed: anySeed,
      locations: forEachRank(subject, location),
    });

  function anyLeaves(op: Op | undefined, withScalars: boolean) {
    const { arrays, scalars } = dtypesFor(op);
    const leaves: Record<string, fc.Arbitrary<Leaf>> = {};
    for (const [index, role] of ARRAYS.entries()) {
      const count = index === 0 ? fc.constant((longBytes >> 3) | 1) : anyCount(subject);
      leaves[role] = anyLeaf(arrays[index % arrays.length]!, count);
    }
    for (const [index, role] of withScalars ? SCALARS.entries() : [])
      leaves[role] = anyLeaf(scalars[index % scalars.length]!, fc.constant(1), asScalar);
    return fc.record(leaves);
  }

  const rooted: Call[] = [
    { collective: 'reduce' },
    { collective: 'reduce', op: 'avg', root: last },
    { collective: 'broadcast', root: last },
  ];
  const calls: Call[] = [
    ...rooted,
    ...(['sum', 'max', 'avg', 'xor'] as const).map((op): Call => ({ collective: 'allreduce', op })),
  ];

  test.each(calls)('a nested record with tied arrays and reordered keys: %j', (call) =>
    forAll(fc.tuple(anyLeaves(call.op, true), syncs), { runs }, ([leaves, sync]) =>
      verifyFused(subject, call, leaves, sync, SHAPE),
    ),
  );

  test.each(rooted)('a list: %j', (call) =>
    forAll(fc.tuple(anyLeaves(call.op, false), syncs), { runs }, ([leaves, sync]) =>
      verifyFused(subject, call, leaves, sync),
    ),
  );

  test.each(['allreduce', 'reduce', 'broadcast'] as const)(
    '%s of a record of one number, and of nothing',
    (collective) => {
      const number = anyLeaf('float64', fc.constant(1), asScalar);
      return forAll(fc.tuple(number, syncs), { runs }, async ([loss, sync]) => {
        await verifyFused(subject, { collective }, { loss }, sync, { loss: 'loss' });
        await verifyFused(subject, { collective }, {}, sync, {});
      });
    },
  );
};
