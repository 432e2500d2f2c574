// A table of the collectives: the shape of each one's input and output, and how it is called.
import { OPS, takesOp, type DType, type Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import type { Division } from './pieces.js';
import type { Data } from './test-buffer.js';

export type BufferMode = 'outOfPlace' | 'inPlace';

export interface Call {
  awaited: () => Promise<unknown>;
  blocking?: () => unknown;
}

interface Arguments {
  input: Data;
  /** For a call in place, this is the same array as `input`, or one is a piece of the other. */
  output: Data;
  op?: Op;
  root?: number;
  counts?: number[];
  dtype?: 'float16' | 'bfloat16';
}

export interface CollectiveShape extends Division {
  /** The ops that it takes, if it is a reduction. */
  ops?: readonly Op[];
  /** Whether it moves no data. */
  empty?: true;
  rooted?: true;
  /** Whether only the root has a result. */
  toRoot?: true;
  /** Whether calls that have no `await` between them would join one batch. */
  batched?: true;
  modes: readonly BufferMode[];

  /** The factor by which nccl-tests turns algorithm bandwidth into bus bandwidth. */
  busFactor: (size: number) => number;
  /**
   * Says which piece of which rank's input a piece of the result must equal. If it gives no `rank`,
   * the piece comes from the reduction of the inputs of ranks 0 to `upTo`, or of all of them.
   */
  source(at: { rank: number; size: number; root: number; piece: number }): {
    rank?: number;
    upTo?: number;
    piece: number;
  };
  bind(communicator: Communicator, args: Arguments): Call;
}

type Method =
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

function bindAsyncAndSync(
  communicator: Communicator,
  method: Method,
  data: Data,
  options: object,
): Call {
  const bound = <Result>(name: Method | `${Method}Sync`) =>
    (communicator[name] as (data: Data, options: object) => Result).bind(
      communicator,
      data,
      options,
    );
  return { awaited: bound<Promise<unknown>>(method), blocking: bound(`${method}Sync`) };
}

/** Binds a method that works in place unless it is given an `out`. */
function withOptionalOut(method: Method): CollectiveShape['bind'] {
  return (communicator, { input, output, ...rest }) =>
    bindAsyncAndSync(
      communicator,
      method,
      input,
      output === input ? rest : { ...rest, out: output },
    );
}

const BOTH_MODES = ['outOfPlace', 'inPlace'] as const;
const whole = () => 1;
const allButOwn = (size: number) => (size - 1) / size;

const EVEN = {
  allreduce: {
    ops: OPS,
    modes: BOTH_MODES,
    busFactor: (size) => 2 * allButOwn(size),
    source: () => ({ piece: 0 }),
    bind: withOptionalOut('allreduce'),
  },
  reduce: {
    ops: OPS,
    rooted: true,
    toRoot: true,
    modes: BOTH_MODES,
    busFactor: whole,
    source: () => ({ piece: 0 }),
    bind: withOptionalOut('reduce'),
  },
  reduceScatter: {
    ops: OPS,
    modes: BOTH_MODES,
    divided: 'input',
    busFactor: allButOwn,
    source: ({ rank }) => ({ piece: rank }),
    bind: withOptionalOut('reduceScatter'),
  },
  broadcast: {
    rooted: true,
    modes: ['inPlace'],
    busFactor: whole,
    source: ({ root }) => ({ rank: root, piece: 0 }),
    bind: withOptionalOut('broadcast'),
  },
  allgather: {
    modes: BOTH_MODES,
    divided: 'output',
    busFactor: allButOwn,
    source: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind: withOptionalOut('allgather'),
  },
  gather: {
    rooted: true,
    toRoot: true,
    modes: ['outOfPlace'],
    divided: 'output',
    busFactor: allButOwn,
    source: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind: withOptionalOut('gather'),
  },
  scatter: {
    rooted: true,
    modes: ['outOfPlace'],
    divided: 'input',
    busFactor: allButOwn,
    source: ({ rank, root }) => ({ rank: root, piece: rank }),
    bind: (communicator, { input, output, ...rest }) =>
      bindAsyncAndSync(communicator, 'scatter', output, { ...rest, source: input }),
  },
  alltoall: {
    modes: BOTH_MODES,
    divided: 'both',
    busFactor: allButOwn,
    source: ({ rank, piece }) => ({ rank: piece, piece: rank }),
    bind: (communicator, { input, output, dtype }) =>
      bindAsyncAndSync(communicator, 'alltoall', input, { out: output, dtype }),
  },
  sendrecv: {
    batched: true,
    modes: ['outOfPlace'],
    busFactor: whole,
    source: ({ rank, size }) => ({ rank: (rank + size - 1) % size, piece: 0 }),
    // There is no blocking form. In a ring, every rank would block in its send, and none would
    // reach its receive.
    bind(communicator, { input, output, dtype }) {
      const { rank, size } = communicator;
      const next = { to: (rank + 1) % size, dtype };
      const previous = { from: (rank + size - 1) % size, dtype };
      return {
        awaited: () =>
          Promise.all([communicator.send(input, next), communicator.recv(output, previous)]),
      };
    },
  },
  barrier: {
    empty: true,
    modes: ['outOfPlace'],
    busFactor: whole,
    source: ({ rank }) => ({ rank, piece: 0 }),
    bind: (communicator) => ({
      awaited: () => communicator.barrier(),
      blocking: () => communicator.barrierSync(),
    }),
  },
  scan: {
    ops: OPS.filter((op) => op !== 'avg'),
    modes: BOTH_MODES,
    busFactor: whole,
    source: ({ rank }) => ({ upTo: rank, piece: 0 }),
    bind: withOptionalOut('scan'),
  },
} satisfies Record<string, CollectiveShape>;

/** As in MPI, a name that ends in `v` is the form with uneven pieces. */
const SHAPES = {
  ...EVEN,
  reduceScatterv: { ...EVEN.reduceScatter, uneven: true },
  allgatherv: { ...EVEN.allgather, uneven: true },
  gatherv: { ...EVEN.gather, uneven: true },
  scatterv: { ...EVEN.scatter, uneven: true },
  alltoallv: {
    ...EVEN.alltoall,
    uneven: true,
    modes: ['outOfPlace'],
    bind: withOptionalOut('alltoallv'),
  },
} satisfies Record<string, CollectiveShape>;

export type Collective = keyof typeof SHAPES;

export const COLLECTIVES = Object.keys(SHAPES) as Collective[];

export const shapeOf = (collective: Collective): CollectiveShape => SHAPES[collective];

/** Returns those of `ops` that a collective takes with a dtype, or one `undefined` if it is no reduction. */
export function opsFor(
  collective: Collective,
  dtype: DType,
  ops: readonly Op[] = OPS,
): (Op | undefined)[] {
  const taken = shapeOf(collective).ops;
  return taken ? ops.filter((op) => taken.includes(op) && takesOp(dtype, op)) : [undefined];
}
