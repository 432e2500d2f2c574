// What each collective must do to each rank's arrays.
import type { DType, Op } from 'node-collectives';
import { identity, reduce, isFloat, isHalf, tolerance, type Elements } from './reference.js';
import { bytesOf, concatenate, noise, operands, PERIOD, repeat } from './values.js';
import { verify } from './verify.js';
import type { Contents, Location, Prediction, Step, Subject } from './verify.js';

export type Collective =
  | 'allreduce'
  | 'reduce'
  | 'reduceScatter'
  | 'broadcast'
  | 'allgather'
  | 'gather'
  | 'scatter'
  | 'alltoall'
  | 'alltoallv'
  | 'scan';

/** How one rank makes a call. Ranks may differ in all of this and still match. */
export interface CallForm {
  sync: boolean;
  data: Location;
  /**
   * What is passed as `out` (or as `source`, on a rank other than scatter's root): nothing, the
   * same array as `data`, or a separate array in this location.
   */
  other: 'absent' | 'data' | Location;
  /** Whether this rank's piece is passed as a subarray of the whole, if the rank has both. */
  inPlace?: boolean;
}

export interface Case {
  collective: Collective;
  dtype: DType;
  op?: Op;
  root?: number;
  /** Elements in one rank's piece. */
  count: number;
  /** Elements in each rank's piece, in place of `count`. */
  counts?: number[];
  /** For an alltoallv, the `counts` of each rank. */
  sent?: number[][];
  exclusive?: boolean;
  seed: number;
  forms: CallForm[];
}

/** The ranks' inputs to a reduction, its result, and the result `over` only the first ranks. */
export function reduction(
  { size, exact }: Subject,
  { dtype, op = 'sum', length, seed }: { dtype: DType; op?: Op; length: number; seed: number },
): { inputs: Elements[]; result: Contents; over: (ranks: number) => Contents } {
  const inputs = operands(dtype, {
    length: Math.min(length, PERIOD),
    size,
    seed,
    edgeCases: exact,
  });
  const over = (ranks: number): Contents => {
    if (ranks === 0) return { dtype, values: identity(dtype, op, length) };
    const some = inputs.slice(0, ranks);
    const values = repeat(reduce(dtype, op, some), length);
    const result: Contents = { dtype, values, anyNanPayload: true };
    if (!exact && isFloat(dtype)) result.tolerance = repeat(tolerance(dtype, op, some), length);
    return result;
  };
  return { inputs: inputs.map((input) => repeat(input, length)), result: over(size), over };
}

/** A step, with the `dtype` option exactly when a Uint16Array needs it. */
export function stepOf(method: string, sync: boolean, rest: Omit<Step, 'method'>): Step {
  const half = Object.values(rest.arrays).find(
    ({ dtype, memory }) => isHalf(dtype) && memory !== 'card',
  );
  const options = { ...rest.options, dtype: half?.dtype };
  return { ...rest, method: sync ? `${method}Sync` : method, options };
}

interface Flow {
  inputs: Elements[];
  source?: Elements;
  resultOf: (rank: number) => Contents;
}

const sumOf = (counts: number[]) => counts.reduce((a, b) => a + b, 0);

/** Where a rank's piece begins and ends. */
function boundsOf(counts: number[], rank: number): [number, number] {
  return [sumOf(counts.slice(0, rank)), sumOf(counts.slice(0, rank + 1))];
}

const countsOf = ({ counts, count, forms }: Case) => counts ?? forms.map(() => count);

function flowOf(subject: Subject, call: Case): Flow {
  const { collective, dtype, op, root = 0, count, seed } = call;
  const counts = countsOf(call);
  const pieceOf = (whole: Elements, rank: number) => whole.subarray(...boundsOf(counts, rank));
  const noises = (lengths = counts) =>
    lengths.map((length, rank) => noise(dtype, length, seed + rank));

  switch (collective) {
    case 'allreduce':
    case 'reduce': {
      const { inputs, result } = reduction(subject, { dtype, op, length: count, seed });
      return { inputs, resultOf: () => result };
    }
    case 'scan': {
      const { inputs, over } = reduction(subject, { dtype, op, length: count, seed });
      return { inputs, resultOf: (rank) => over(call.exclusive ? rank : rank + 1) };
    }
    case 'reduceScatter': {
      const { inputs, result } = reduction(subject, { dtype, op, length: sumOf(counts), seed });
      const resultOf = (rank: number) => ({
        ...result,
        values: pieceOf(result.values, rank),
        tolerance: result.tolerance?.subarray(...boundsOf(counts, rank)),
      });
      return { inputs, resultOf };
    }
    case 'broadcast': {
      const inputs = noises();
      return { inputs, resultOf: () => ({ dtype, values: inputs[root]! }) };
    }
    case 'allgather':
    case 'gather': {
      const inputs = noises();
      return { inputs, resultOf: () => ({ dtype, values: concatenate(dtype, inputs) }) };
    }
    case 'scatter': {
      const source = noise(dtype, sumOf(counts), seed - 1);
      const resultOf = (rank: number) => ({ dtype, values: pieceOf(source, rank) });
      return { inputs: noises(), source, resultOf };
    }
    case 'alltoall':
    case 'alltoallv': {
      const sent = call.sent ?? counts.map(() => counts);
      const inputs = noises(sent.map(sumOf));
      const piecesFor = (rank: number) =>
        inputs.map((input, source) => input.subarray(...boundsOf(sent[source]!, rank)));
      return {
        inputs,
        resultOf: (rank) => ({ dtype, values: concatenate(dtype, piecesFor(rank)) }),
      };
    }
  }
}

const ONLY_ROOT_RECEIVES: Collective[] = ['reduce', 'gather'];
const MAKES_NEW_ARRAY: Collective[] = [
  'allgather',
  'gather',
  'reduceScatter',
  'alltoall',
  'alltoallv',
];
const OUT_MAY_BE_DATA: Collective[] = ['allreduce', 'reduce', 'alltoall', 'scan'];
/** The role of the rank's own piece, and of the array that holds all the pieces. */
const IN_PLACE_ROLES: Partial<Record<Collective, { role: string; of: string }>> = {
  allgather: { role: 'data', of: 'out' },
  gather: { role: 'data', of: 'out' },
  scatter: { role: 'data', of: 'source' },
  reduceScatter: { role: 'out', of: 'data' },
};
/** An alltoallv's `out` is this much longer than what arrives, on odd ranks. */
const SPARE_ELEMENTS = 3;

/** Each rank's step, and its expected result. */
export function predict(subject: Subject, call: Case): Prediction[] {
  const { collective, dtype, op, root, exclusive, sent, seed } = call;
  const { inputs, source, resultOf } = flowOf(subject, call);

  return call.forms.map(({ sync, data, other, inPlace }, rank): Prediction => {
    const isRoot = rank === (root ?? 0);
    let result = resultOf(rank);
    const arrays: Step['arrays'] = { data: { dtype, values: inputs[rank]!, ...data } };
    const location = typeof other === 'string' ? undefined : other;
    if (source) {
      if (isRoot || location) arrays.source = { dtype, values: source, ...(location ?? data) };
    } else if (location && collective !== 'broadcast') {
      const { length } = result.values;
      const values = noise(dtype, length + (sent && rank % 2 ? SPARE_ELEMENTS : 0), ~seed);
      arrays.out = { dtype, values, ...location };
      if (sent)
        result = { dtype, values: concatenate(dtype, [result.values, values.subarray(length)]) };
    }
    const outIsData = other === 'data' && OUT_MAY_BE_DATA.includes(collective);
    const options = { op, root, exclusive, counts: sent?.[rank] ?? call.counts };
    const step = stepOf(collective, sync, { options, arrays, outIsData });

    if (!isRoot && ONLY_ROOT_RECEIVES.includes(collective)) {
      return { step, returned: 'nothing', written: {} };
    }
    if (inPlace && IN_PLACE_ROLES[collective] && (isRoot || !source)) {
      return predictInPlace(call, rank, step, result);
    }
    const fresh = data.memory === 'scalar' || (MAKES_NEW_ARRAY.includes(collective) && !outIsData);
    const returned = arrays.out ? 'out' : fresh ? 'new' : 'data';
    const counts = sent?.map((row) => row[rank]!);
    return { step, returned, written: { [returned]: result }, counts };
  });
}

/** Changes a step so that the rank's own piece lies in the array of all the pieces. */
function predictInPlace(call: Case, rank: number, apart: Step, result: Contents): Prediction {
  const { collective, dtype, seed } = call;
  const { role, of } = IN_PLACE_ROLES[collective]!;
  const [begin, end] = boundsOf(countsOf(call), rank);
  const data = apart.arrays.data!;
  const whole = { ...(apart.arrays[of] ?? data) };
  if (of === 'out') {
    whole.values = noise(dtype, result.values.length, ~seed);
    bytesOf(data.values).copy(bytesOf(whole.values.subarray(begin, end)));
  }
  const step = { ...apart, arrays: { [of]: whole }, piece: { role, of, begin, end } };
  const returned = collective === 'scatter' ? 'data' : 'out';
  const unspecified = collective === 'reduceScatter' ? 'data' : undefined;
  return { step, returned, written: { [returned]: result }, unspecified };
}

/** Runs the cases with all of them in flight at once. */
export function verifyCases(subject: Subject, ...cases: Case[]): Promise<void> {
  const byCase = cases.map((call) => predict(subject, call));
  return verify(
    subject,
    subject.ranks.map((_, rank) => byCase.map((predictions) => predictions[rank]!)),
  );
}
