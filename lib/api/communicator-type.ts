import type { SplitOptions } from './call-options.js';
import type * as C from './call-types.js';
import type { Device } from './device.js';
import type { HalfArray } from './host-arrays.js';
import type { DType, Storage } from '../common/dtypes.js';
import type { Backend } from '../common/options.js';

/**
 * One rank's membership of a group. Its calls take effect in call order, sync or async, and an
 * array belongs to its call until that settles.
 */
export interface Communicator {
  /** This rank's number, from 0. */
  readonly rank: number;
  /** How many ranks there are. */
  readonly size: number;
  /** This rank's number among those of its host. */
  readonly localRank: number;
  /** How many of the ranks are on this host. */
  readonly localSize: number;
  /** What moves and reduces the arrays. */
  readonly backend: Backend;
  /** This rank's card, on `bkcl`, `hccl` and `mock`. */
  readonly device: Device | undefined;

  /** Combines every rank's array, scalar or list of arrays, and gives all ranks the result. */
  allreduce: C.Allreduce<false>;
  /** Blocks for `allreduce`. */
  allreduceSync: C.Allreduce<true>;
  /** As `allreduce`, on the root only. Other ranks get `undefined`, with nothing written. */
  reduce: C.Reduce<false>;
  /** Blocks for `reduce`. */
  reduceSync: C.Reduce<true>;
  /** Gives each rank its equal piece of the reduction, in `out` or a new array. */
  reduceScatter: C.ReduceScatter<false>;
  /** Blocks for `reduceScatter`. */
  reduceScatterSync: C.ReduceScatter<true>;
  /** Overwrites `data` with the root's. */
  broadcast: C.Broadcast<false>;
  /** Blocks for `broadcast`. */
  broadcastSync: C.Broadcast<true>;
  /** Gives every rank's data in rank order, in `out` or a new array. */
  allgather: C.Allgather<false>;
  /** Blocks for `allgather`. */
  allgatherSync: C.Allgather<true>;
  /** As `allgather`, on the root only. Other ranks get `undefined`. */
  gather: C.Gather<false>;
  /** Blocks for `gather`. */
  gatherSync: C.Gather<true>;
  /** Fills `data` with this rank's piece of the root's `source`. */
  scatter: C.Scatter<false>;
  /** Blocks for `scatter`. */
  scatterSync: C.Scatter<true>;
  /** Gives piece `rank` of every rank's data in rank order, in `out` or a new array. */
  alltoall: C.Allgather<false>;
  /** Blocks for `alltoall`. */
  alltoallSync: C.Allgather<true>;
  /** Waits until every rank has called it. */
  barrier: C.Barrier<false>;
  /** Blocks for `barrier`. */
  barrierSync: C.Barrier<true>;
  /** Sends `data` to one rank. It settles only once that rank has posted its receive. */
  send: C.Send<false>;
  /** Blocks for `send`. */
  sendSync: C.Send<true>;
  /** Fills `data` from one rank's send. */
  recv: C.Recv<false>;
  /** Blocks for `recv`. */
  recvSync: C.Recv<true>;
  /** Gives a structured clone of the root's value, which may take up to 64 MiB. */
  broadcastObject: C.BroadcastObject<false>;
  /** Blocks for `broadcastObject`. */
  broadcastObjectSync: C.BroadcastObject<true>;
  /** Gives structured clones of every rank's value, in rank order; up to 64 MiB each. */
  allgatherObject: C.AllgatherObject<false>;
  /** Blocks for `allgatherObject`. */
  allgatherObjectSync: C.AllgatherObject<true>;

  /**
   * A zeroed array in the host memory that this backend moves fastest. It is valid until it is
   * collected, also after `close`. For the bits of 16-bit floats, use `uint16`.
   */
  alloc<D extends Exclude<DType, 'float16' | 'bfloat16'>>(dtype: D, length: number): Storage[D];
  /** A Float16Array, on a runtime that has that class. */
  alloc(dtype: [HalfArray] extends [never] ? never : 'float16', length: number): HalfArray;

  /** Collective. Makes a communicator of the ranks that gave this color, ordered by key. */
  split(options: SplitOptions & { color: number }): Promise<Communicator>;
  /** Collective. A rank whose color is `undefined` joins no group. */
  split(options: SplitOptions): Promise<Communicator | undefined>;

  /** Fails pending and later calls on every rank with `ERR_ABORTED`. Returns at once. */
  abort(reason?: unknown): void;

  /**
   * Waits for pending calls, then lets go. Local, repeatable and optional. It rejects only if a
   * card's library fails to take something back, and is closed all the same.
   */
  close(): Promise<void>;
  /** The same as `close`. */
  [Symbol.asyncDispose](): Promise<void>;
}
