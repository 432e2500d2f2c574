// Runs every collective, op and dtype against known answers. All ranks reach the same findings.
import { isDeepStrictEqual } from 'node:util';
import { DTYPES, OPS, sizeOf, takesOp, type DType, type Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { routeOf } from '../../api/internals.js';
import { COLLECTIVES, opsFor, shapeOf, type Collective } from '../verify/collectives.js';
import type { Memory } from '../verify/test-buffer.js';
import { Workspace } from '../verify/verified-run.js';

export interface Failure {
  collective: string;
  dtype?: DType;
  op?: Op;
  /** Describes the call, and what was wrong with its result. */
  detail: string;
  rank: number;
}

export interface Findings {
  reductions: {
    dtype: DType;
    op: Op;
    verdict: 'native' | 'composed' | 'wrong';
    /** Whether the library's own reduction failed the self-check, so that a fallback is used. */
    distrusted: boolean;
  }[];
  collectives: { name: string; verdict: 'ok' | 'wrong' }[];
  /** Each rank's first failure for each collective, dtype and op. */
  failures: Failure[];
}

/** A host array of up to 64 bytes may bypass the library. One of this count never does. */
const LIBRARY_COUNT = 1021;
/** These counts are odd, so that an array ends partway through a machine word or a vector. */
const SHORT_COUNTS = [1, LIBRARY_COUNT];
/** An array of this size is split into several chunks on every backend. */
const LONG_BYTES = 28 * 2 ** 20;
const LONG_DTYPE = 'float32';
/**
 * Long arrays take each route: every library has `sum`, `avg` is built on that, and `prod` is
 * composed where the library lacks it.
 */
const LONG_OPS: readonly Op[] = ['sum', 'avg', 'prod'];

const opsOf = (dtype: DType) => OPS.filter((op) => takesOp(dtype, op));
const sumOfRanks = (size: number) => (size * (size - 1)) / 2;

const filled = (value: number) => new Float32Array(LIBRARY_COUNT).fill(value);

/** The calls that the table cannot describe. Each resolves to its actual result and the expected one. */
const OTHER_CALLS: Record<string, (communicator: Communicator) => Promise<[unknown, unknown]>> = {
  async 'allreduce of a scalar'(communicator) {
    const { rank, size } = communicator;
    const got = [
      await communicator.allreduce(rank / 2),
      await communicator.allreduce(BigInt(rank)),
    ];
    return [got, [sumOfRanks(size) / 2, BigInt(sumOfRanks(size))]];
  },
  async 'allreduce of a list'(communicator) {
    const { rank, size } = communicator;
    const list = (one: number, own: number) => [
      Float32Array.from({ length: LIBRARY_COUNT }, (_, at) => at * one - own),
      new Int8Array(LIBRARY_COUNT).fill(own),
      Float64Array.from({ length: LIBRARY_COUNT }, (_, at) => at * own + one),
    ];
    return [await communicator.allreduce(list(1, rank)), list(size, sumOfRanks(size))];
  },
  async 'allreduce of a record'(communicator) {
    const { rank, size } = communicator;
    const record = (own: number) => ({
      loss: own / 2,
      dense: { kernel: filled(own), seen: BigInt(own) },
    });
    return [await communicator.allreduce(record(rank)), record(sumOfRanks(size))];
  },
  async 'exclusive scan'(communicator) {
    const { rank } = communicator;
    const got = [
      await communicator.scan(filled(rank + 1), { exclusive: true }),
      await communicator.scan(rank, { exclusive: true, op: 'max' }),
    ];
    return [got, [filled(sumOfRanks(rank + 1)), rank > 0 ? rank - 1 : -Infinity]];
  },
  // The receiver learns the counts from the call, which also makes the array.
  async 'alltoallv without out'(communicator) {
    const { rank, size } = communicator;
    const ranks = [...Array(size).keys()];
    const piece = (from: number, to: number) =>
      Array<number>(17 * from + to).fill(from * size + to);
    const joined = (pieces: number[][]) => ({
      data: Int32Array.from(pieces.flat()),
      counts: pieces.map(({ length }) => length),
    });
    const { data, counts } = joined(ranks.map((to) => piece(rank, to)));
    return [
      await communicator.alltoallv(data, { counts }),
      joined(ranks.map((from) => piece(from, rank))),
    ];
  },
  async broadcastObject(communicator) {
    const { rank, size } = communicator;
    return [await communicator.broadcastObject({ rank }, { root: size - 1 }), { rank: size - 1 }];
  },
  async allgatherObject(communicator) {
    const { rank, size } = communicator;
    return [await communicator.allgatherObject(rank), [...Array(size).keys()]];
  },
  // The group has all the ranks in their original order, which is the only split that every vendor
  // supports.
  async split(communicator) {
    const group = await communicator.split({ color: 0 });
    const got = [group.rank, await group.allreduce(filled(group.rank))];
    await group.close();
    return [got, [communicator.rank, filled(sumOfRanks(communicator.size))]];
  },
};

/** Is told of each call before it is made. */
type StepListener = (step: string) => void;

export async function check(communicator: Communicator, onStep?: StepListener): Promise<Findings> {
  const own: Failure[] = [];
  const memories: Memory[] = ['ordinary', 'alloc'];
  if (communicator.device) memories.push('card');
  for (const dtype of DTYPES) {
    for (const memory of memories) {
      for await (const failure of checkArrays(communicator, dtype, memory, onStep)) {
        const { collective, op } = failure;
        const same = (it: Failure) =>
          it.collective === collective && it.dtype === dtype && it.op === op;
        if (!own.some(same)) own.push(failure);
      }
    }
  }
  for (const [collective, call] of Object.entries(OTHER_CALLS)) {
    onStep?.(collective);
    const [got, wanted] = await call(communicator);
    if (isDeepStrictEqual(got, wanted)) continue;
    own.push({ collective, detail: 'the result is wrong', rank: communicator.rank });
  }
  onStep?.("gathering the ranks' results");
  return findingsOf(communicator, (await communicator.allgatherObject(own)).flat());
}

async function* checkArrays(
  communicator: Communicator,
  dtype: DType,
  memory: Memory,
  onStep?: StepListener,
): AsyncGenerator<Failure> {
  const { rank, size } = communicator;
  const longest = dtype === LONG_DTYPE ? LONG_BYTES / sizeOf(dtype) - 1 : 0;
  const capacity = Math.max(longest, size * Math.max(...SHORT_COUNTS));
  onStep?.(`allocating ${dtype} arrays in ${memory} memory`);
  const workspace = new Workspace(communicator, dtype, capacity, memory);
  let nextRoot = 0;
  for (const { collective, op } of callsOf(dtype)) {
    const { modes, rooted, divided, empty } = shapeOf(collective);
    const length = longLength(collective, op, longest);
    const long = length > 0 ? [Math.floor(length / (divided ? size : 1))] : [];
    for (const count of empty ? [0] : [...SHORT_COUNTS, ...long]) {
      for (const mode of modes) {
        const root = rooted ? nextRoot++ % size : undefined;
        const place = `${mode === 'inPlace' ? 'in' : 'out of'} place`;
        const how = `with a count of ${count}, ${place}, in ${memory} memory`;
        onStep?.([collective, dtype, op, how].filter(Boolean).join(' '));
        const wrong = await workspace.prepare({ collective, op, root, count, mode }).check();
        if (wrong > 0) yield { collective, dtype, op, detail: `${wrong} wrong ${how}`, rank };
      }
    }
  }
  workspace.free();
}

/**
 * Returns the length of a call's long array, or 0 if it has none. These take most of the time, so
 * scan and the uneven forms get only a sum of half the length. That is still several chunks, and too
 * short for the warning that a card's scan goes through the host.
 */
function longLength(collective: Collective, op: Op | undefined, longest: number): number {
  const isBrief = collective === 'scan' || shapeOf(collective).uneven;
  if (op && !(isBrief ? op === 'sum' : LONG_OPS.includes(op))) return 0;
  return isBrief ? longest / 2 : longest;
}

function callsOf(dtype: DType): { collective: Collective; op?: Op }[] {
  return COLLECTIVES.flatMap((collective) =>
    opsFor(collective, dtype).map((op) => ({ collective, op })),
  );
}

function findingsOf(communicator: Communicator, failures: Failure[]): Findings {
  return {
    reductions: DTYPES.flatMap((dtype) =>
      opsOf(dtype).map((op) => {
        const route = routeOf(communicator, dtype, op);
        const isWrong = failures.some((failure) => failure.dtype === dtype && failure.op === op);
        const verdict = isWrong ? 'wrong' : route === 'native' ? 'native' : 'composed';
        return { dtype, op, verdict, distrusted: route === 'distrusted' } as const;
      }),
    ),
    collectives: [...COLLECTIVES, ...Object.keys(OTHER_CALLS)].map((name) => ({
      name,
      verdict: failures.some(({ collective }) => collective === name) ? 'wrong' : 'ok',
    })),
    failures,
  };
}
