// What each collective takes and gives, and how it is called.
import type { Op } from '../../dtypes.js';
import type { Communicator } from '../../index.js';
import type { Data } from './slab.js';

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
  busFactor(size: number): number;
  /** Where a piece of a rank's result comes from. With no `rank`, from the reduction. */
  origin(at: { rank: number; size: number; root: number; piece: number }): {
    rank?: number;
    piece: number;
  };
  bind(communicator: Communicator, given: Arguments): Call;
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
    bind(communicator, { input, output, op, dtype }) {
      const options = { op, dtype, out: output === input ? undefined : output };
      return {
        awaited: () => communicator.allreduce(input, options),
        blocking: () => communicator.allreduceSync(input, options),
      };
    },
  },
  reduce: {
    reduces: true,
    rooted: true,
    toRoot: true,
    placings: BOTH,
    busFactor: whole,
    origin: () => ({ piece: 0 }),
    bind(communicator, { input, output, op, root, dtype }) {
      const options = { op, root, dtype, out: output === input ? undefined : output };
      return {
        awaited: () => communicator.reduce(input, options),
        blocking: () => communicator.reduceSync(input, options),
      };
    },
  },
  reduceScatter: {
    reduces: true,
    placings: ['outOfPlace'],
    divided: 'input',
    busFactor: allButOwn,
    origin: ({ rank }) => ({ piece: rank }),
    bind(communicator, { input, output, op, dtype }) {
      const options = { op, dtype, out: output };
      return {
        awaited: () => communicator.reduceScatter(input, options),
        blocking: () => communicator.reduceScatterSync(input, options),
      };
    },
  },
  broadcast: {
    rooted: true,
    placings: ['inPlace'],
    busFactor: whole,
    origin: ({ root }) => ({ rank: root, piece: 0 }),
    bind(communicator, { input, root, dtype }) {
      const options = { root, dtype };
      return {
        awaited: () => communicator.broadcast(input, options),
        blocking: () => communicator.broadcastSync(input, options),
      };
    },
  },
  allgather: {
    placings: ['outOfPlace'],
    divided: 'output',
    busFactor: allButOwn,
    origin: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind(communicator, { input, output, dtype }) {
      const options = { dtype, out: output };
      return {
        awaited: () => communicator.allgather(input, options),
        blocking: () => communicator.allgatherSync(input, options),
      };
    },
  },
  gather: {
    rooted: true,
    toRoot: true,
    placings: ['outOfPlace'],
    divided: 'output',
    busFactor: allButOwn,
    origin: ({ piece }) => ({ rank: piece, piece: 0 }),
    bind(communicator, { input, output, root, dtype }) {
      const options = { root, dtype, out: output };
      return {
        awaited: () => communicator.gather(input, options),
        blocking: () => communicator.gatherSync(input, options),
      };
    },
  },
  scatter: {
    rooted: true,
    placings: ['outOfPlace'],
    divided: 'input',
    busFactor: allButOwn,
    origin: ({ rank, root }) => ({ rank: root, piece: rank }),
    bind(communicator, { input, output, root, dtype }) {
      const options = { root, dtype, source: input };
      return {
        awaited: () => communicator.scatter(output, options),
        blocking: () => communicator.scatterSync(output, options),
      };
    },
  },
  alltoall: {
    placings: BOTH,
    divided: 'both',
    busFactor: allButOwn,
    origin: ({ rank, piece }) => ({ rank: piece, piece: rank }),
    bind(communicator, { input, output, dtype }) {
      const options = { dtype, out: output };
      return {
        awaited: () => communicator.alltoall(input, options),
        blocking: () => communicator.alltoallSync(input, options),
      };
    },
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
