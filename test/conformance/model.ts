// What each collective must do to each rank's arrays.
import type { DType, Op } from 'node-collectives';
import { reduce, isFloat, isHalf, tolerance, type Elements } from './reference.js';
import { concatenate, noise, operands, PERIOD, repeat } from './values.js';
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
  | 'alltoall';

/** How one rank makes a call. Ranks may differ in all of this and still match. */
export interface CallForm {
  sync: boolean;
  data: Location;
  /**
   * What is passed as `out` (or as `source`, on a rank other than scatter's root): nothing, the
   * same array as `data`, or a separate array in this location.
   */
  other: 'absent' | 'data' | Location;
}

export interface Case {
  collective: Collective;
  dtype: DType;
  op?: Op;
  root?: number;
  /** Elements in one rank's piece. */
  count: number;
  seed: number;
  forms: CallForm[];
}

/** The ranks' inputs to a reduction, and its result. */
export function reduction(
  { size, exact }: Subject,
  { dtype, op = 'sum', length, seed }: { dtype: DType; op?: Op; length: number; seed: number },
): { inputs: Elements[]; result: Contents } {
  const inputs = operands(dtype, {
    length: Math.min(length, PERIOD),
    size,
    seed,
    edgeCases: exact,
  });
  const result: Contents = {
    dtype,
    values: repeat(reduce(dtype, op, inputs), length),
    anyNanPayload: true,
  };
  if (!exact && isFloat(dtype)) result.tolerance = repeat(tolerance(dtype, op, inputs), length);
  return { inputs: inputs.map((input) => repeat(input, length)), result };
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

function flowOf(subject: Subject, { collective, dtype, op, root = 0, count, seed }: Case): Flow {
  const { size } = subject;
  const pieceOf = <T extends Elements>(whole: T, rank: number) =>
    whole.subarray(rank * count, (rank + 1) * count) as T;
  const noises = (length: number) =>
    Array.from({ length: size }, (_, rank) => noise(dtype, length, seed + rank));

  switch (collective) {
    case 'allreduce':
    case 'reduce': {
      const { inputs, result } = reduction(subject, { dtype, op, length: count, seed });
      return { inputs, resultOf: () => result };
    }
    case 'reduceScatter': {
      const { inputs, result } = reduction(subject, { dtype, op, length: count * size, seed });
      const resultOf = (rank: number) => ({
        ...result,
        values: pieceOf(result.values, rank),
        tolerance: result.tolerance?.subarray(rank * count),
      });
      return { inputs, resultOf };
    }
    case 'broadcast': {
      const inputs = noises(count);
      return { inputs, resultOf: () => ({ dtype, values: inputs[root]! }) };
    }
    case 'allgather':
    case 'gather': {
      const inputs = noises(count);
      return { inputs, resultOf: () => ({ dtype, values: concatenate(dtype, inputs) }) };
    }
    case 'scatter': {
      const source = noise(dtype, count * size, seed - 1);
      const resultOf = (rank: number) => ({ dtype, values: pieceOf(source, rank) });
      return { inputs: noises(count), source, resultOf };
    }
    case 'alltoall': {
      const inputs = noises(count * size);
      const piecesFor = (rank: number) => inputs.map((input) => pieceOf(input, rank));
      return {
        inputs,
        resultOf: (rank) => ({ dtype, values: concatenate(dtype, piecesFor(rank)) }),
      };
    }
  }
}

const ONLY_ROOT_RECEIVES: Collective[] = ['reduce', 'gather'];
const MAKES_NEW_ARRAY: Collective[] = ['allgather', 'gather', 'reduceScatter', 'alltoall'];
const OUT_MAY_BE_DATA: Collective[] = ['allreduce', 'reduce', 'alltoall'];

/** Each rank's step, and its expected result. */
export function predict(subject: Subject, call: Case): Prediction[] {
  const { collective, dtype, op, root, seed } = call;
  const { inputs, source, resultOf } = flowOf(subject, call);

  return call.forms.map(({ sync, data, other }, rank) => {
    const isRoot = rank === (root ?? 0);
    const result = resultOf(rank);
    const arrays: Step['arrays'] = { data: { dtype, values: inputs[rank]!, ...data } };
    const location = typeof other === 'string' ? undefined : other;
    if (source) {
      if (isRoot || location) arrays.source = { dtype, values: source, ...(location ?? data) };
    } else if (location && collective !== 'broadcast') {
      arrays.out = { dtype, values: noise(dtype, result.values.length, ~seed), ...location };
    }
    const outIsData = other === 'data' && OUT_MAY_BE_DATA.includes(collective);
    const step = stepOf(collective, sync, { options: { op, root }, arrays, outIsData });

    if (!isRoot && ONLY_ROOT_RECEIVES.includes(collective)) {
      return { step, returned: 'nothing', written: {} };
    }
    const fresh = MAKES_NEW_ARRAY.includes(collective) && !outIsData;
    const returned = arrays.out ? 'out' : fresh ? 'new' : 'data';
    return { step, returned, written: { [returned]: result } };
  });
}

/** Runs the cases with all of them in flight at once. */
export function verifyCases(subject: Subject, ...cases: Case[]): Promise<void> {
  const byCase = cases.map((call) => predict(subject, call));
  return verify(
    subject,
    subject.ranks.map((_, rank) => byCase.map((predictions) => predictions[rank]!)),
  );
}
