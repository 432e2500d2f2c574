// What each collective takes and gives, and how it is called.
import type { Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import type { Data } from './test-buffer.js';

export type Placing = 'outOfPlace' | 'inPlace';

export interface Call {
  awaited: () => Promise<unknown>;
  blocking?: () => unknown;
}

interface Arguments {
  input: Data;
  /** In place, this is `input`. */
  output: Data;
  op?: Op;
  root?: number;
  dtype?: 'float16' | 'bfloat16';
}

export interface Shape {
  reduces?: true;
  rooted?: true;
  /** Whether only the root has a result. */
  toRoot?: true;
  placings: readonly Placing[];
  /** Which array, if any, has a piece for every rank. The others are one piece. */
  divided?: 'input' | 'output' | 'both';
  /** What turns bytes over time into nccl-tests' bus bandwidth. */
  busFactor: (size: number) => number;
  /** Where a piece of a rank's result comes from. With no `rank`, from the reduction. */
  origin(at: { rank: number; size: number; root: number; piece: number }): {
    rank?: number;
    piece: number;
  };
  bind(communicator: Communicator, given: Arguments): Call;
}

type Method =
  | 'allreduce'
  | 'reduce'
  | 'reduceScatter'
  | 'broadcast'
  | 'allgather'
  | 'gather'
  | 'scatter'
  | 'alltoall';

function twins(communicator: Communicator, method: Method, data: Data, options: object): Call {
  const bound = <Result>(name: Method | `${Method}Sync`) =>
    (communicator[name] as (data: Data, options: object) => Result).bind(
      communicator,
      data,
      options,
    );
  return { awaited: bound<Promise<unknown>>(method), blocking: bound(`${method}Sync`) };
}

/** For a method that works in place unless it is given an `out`. */
function ordinary(method: Method): Shape['bind'] {
  return (communicator, { input, output, ...rest }) =>
    twins(communicator, method, input, output === input ? rest : { ...rest, out: output });
}

const BOTH = ['outOfPlace', 'inPlace'] as const;
const whole = () => 1;
const allButOwn = (size: number) => (size - 1) / size;

const SHAPES = {
  allreduce: {
    reduces: true,
    placings: BOTH,
    busFactor: (size) => 2 * allButOwn(size),
    origin: () => ({ piece: 0 }),
    bind: ordinary('allreduce'),
  },
  reduce: {
    reduces: true,
    rooted: true,
    toRoot: true,
    placings: BOTH,
    busFactor: whole,
    origin: () => ({ piece: 0 }),
    bind: ordinary('reduce'),
  },
  reduceScatter: {
    reduces: true,
    placings: ['outOfPlace'],
    divided: 'input',
    busFactor: allButOwn,
    origin: ({ rank }) => ({ piece: rank }),
    bind: ordinary('reduceScatter'),
  },
  broadcast: {
    rooted: true,
    placings: ['inPlace'],
    busFactor: whole,
    origin: ({ root }) => ({ rank: root, piece: 0 }),
    bind: ordinary('broadcast'),
  },
  allgather: {
    placings: ['outOfPlace'],
    divided: 'output',
    busFactor: allButOwn,
    origin: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind: ordinary('allgather'),
  },
  gather: {
    rooted: true,
    toRoot: true,
    placings: ['outOfPlace'],
    divided: 'output',
    busFactor: allButOwn,
    origin: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind: ordinary('gather'),
  },
  scatter: {
    rooted: true,
    placings: ['outOfPlace'],
    divided: 'input',
    busFactor: allButOwn,
    origin: ({ rank, root }) => ({ rank: root, piece: rank }),
    bind: (communicator, { input, output, ...rest }) =>
      twins(communicator, 'scatter', output, { ...rest, source: input }),
  },
  alltoall: {
    placings: BOTH,
    divided: 'both',
    busFactor: allButOwn,
    origin: ({ rank, piece }) => ({ rank: piece, piece: rank }),
    bind: (communicator, { input, output, dtype }) =>
      twins(communicator, 'alltoall', input, { out: output, dtype }),
  },
  sendrecv: {
    placings: ['outOfPlace'],
    busFactor: whole,
    origin: ({ rank, size }) => ({ rank: (rank + size - 1) % size, piece: 0 }),
    // No blocking form: round a ring, every send would wait for a receive that comes after it.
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
    placings: ['outOfPlace'],
    busFactor: whole,
    origin: ({ rank }) => ({ rank, piece: 0 }),
    bind: (communicator) => ({
      awaited: () => communicator.barrier(),
      blocking: () => communicator.barrierSync(),
    }),
  },
} satisfies Record<string, Shape>;

export type Collective = keyof typeof SHAPES;

export const COLLECTIVES = Object.keys(SHAPES) as Collective[];

export const shapeOf = (collective: Collective): Shape => SHAPES[collective];
