// The public type of each call. `Blocks` is true for the Sync form, which returns what the async
// form resolves to.
import type * as O from './call-options.js';
import type { HostArrayOf, DeviceArray } from './device.js';
import type { DType, Storage } from '../common/dtypes.js';

/** What a call returns: a promise of `Result`, unless it blocks. */
export type Returns<Blocks extends boolean, Result> = Blocks extends true
  ? Result
  : Promise<Result>;

/** The dtypes that an array can hold. */
export type DTypeOf<T> =
  T extends DeviceArray<infer D>
    ? D
    : T extends { [Symbol.toStringTag]: infer Tag }
      ? Tag extends 'Uint8ClampedArray'
        ? 'uint8'
        : Tag extends 'Float16Array'
          ? 'float16'
          : { [D in DType]: Storage[D][typeof Symbol.toStringTag] extends Tag ? D : never }[DType]
      : never;

/** The arrays, on the host or the card, that can hold what `T` does. */
export type Alike<T> = T | HostArrayOf<DTypeOf<T>> | DeviceArray<DTypeOf<T>>;

/** The type of `allreduce`. */
export interface Allreduce<Blocks extends boolean> {
  /** Reduces a number, as float64. */
  (value: number, options?: Omit<O.AllreduceOptions, 'out' | 'dtype'>): Returns<Blocks, number>;
  /** Reduces a bigint, as int64. */
  (value: bigint, options?: Omit<O.AllreduceOptions, 'out' | 'dtype'>): Returns<Blocks, bigint>;
  /** Reduces each array of a list in place, as one fused call. They must not overlap. */
  <const List extends readonly O.Reducible[]>(
    arrays: List,
    options?: Omit<O.AllreduceOptions, 'out'>,
  ): Returns<Blocks, List>;
  /** Reduces `data` in place, or into `out`. */
  <T extends O.Reducible, Out extends Alike<T> = T>(
    data: T,
    options?: O.AllreduceOptions<Out>,
  ): Returns<Blocks, NoInfer<Out>>;
}

/** The type of `reduce`. */
export type Reduce<Blocks extends boolean> = <T extends O.Reducible, Out extends Alike<T> = T>(
  data: T,
  options?: O.ReduceOptions<Out>,
) => Returns<Blocks, NoInfer<Out> | undefined>;

/** The type of `reduceScatter`. */
export type ReduceScatter<Blocks extends boolean> = <
  T extends O.Reducible,
  Out extends Alike<T> = T,
>(
  data: T,
  options?: O.ReduceScatterOptions<Out>,
) => Returns<Blocks, NoInfer<Out>>;

/** The type of `broadcast`. */
export type Broadcast<Blocks extends boolean> = <T extends O.Data>(
  data: T,
  options?: O.BroadcastOptions,
) => Returns<Blocks, T>;

/** The type of `allgather` and `alltoall`. */
export type Allgather<Blocks extends boolean> = <T extends O.Data, Out extends Alike<T> = T>(
  data: T,
  options?: O.AllgatherOptions<Out>,
) => Returns<Blocks, NoInfer<Out>>;

/** The type of `gather`. */
export type Gather<Blocks extends boolean> = <T extends O.Data, Out extends Alike<T> = T>(
  data: T,
  options?: O.GatherOptions<Out>,
) => Returns<Blocks, NoInfer<Out> | undefined>;

/** The type of `scatter`. */
export type Scatter<Blocks extends boolean> = <T extends O.Data>(
  data: T,
  options?: O.ScatterOptions<NoInfer<Alike<T>>>,
) => Returns<Blocks, T>;

/** The type of `barrier`. */
export type Barrier<Blocks extends boolean> = (options?: O.BarrierOptions) => Returns<Blocks, void>;

/** The type of `send`. */
export type Send<Blocks extends boolean> = (
  data: O.Data,
  options: O.SendOptions,
) => Returns<Blocks, void>;

/** The type of `recv`. */
export type Recv<Blocks extends boolean> = <T extends O.Data>(
  data: T,
  options: O.RecvOptions,
) => Returns<Blocks, T>;

/**
 * The type of `broadcastObject`. Only the root's value matters, so the others may give `undefined`.
 */
export type BroadcastObject<Blocks extends boolean> = <T>(
  value: T | undefined,
  options?: O.BroadcastObjectOptions,
) => Returns<Blocks, T>;

/** The type of `allgatherObject`. */
export type AllgatherObject<Blocks extends boolean> = <T>(
  value: T,
  options?: O.AllgatherObjectOptions,
) => Returns<Blocks, T[]>;
