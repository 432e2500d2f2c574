// The public type of each call. `Blocks` is true for the Sync form, which returns what the async
// form resolves to.
import type {
  AllgatherObjectOptions,
  AllgatherOptions,
  AllreduceOptions,
  AlltoallOptions,
  AlltoallvOptions,
  BarrierOptions,
  BroadcastObjectOptions,
  BroadcastOptions,
  Data,
  GatherOptions,
  RecvObjectOptions,
  RecvOptions,
  ReduceOptions,
  ReduceScatterOptions,
  Reducible,
  ScanOptions,
  ScatterOptions,
  SendObjectOptions,
  SendOptions,
} from './call-options.js';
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

/** A call's options. One that blocks takes no signal. */
export type OptionsIn<Blocks extends boolean, Options> = Blocks extends true
  ? Omit<Options, 'signal'>
  : Options;

/** The options of a call on a list or a record, which is done in place. */
export type FusedOptions<Blocks extends boolean, Options> = Omit<OptionsIn<Blocks, Options>, 'out'>;

/** The options of a call on a number or a bigint. */
export type ScalarOptions<Blocks extends boolean, Options> = Omit<
  OptionsIn<Blocks, Options>,
  'out' | 'dtype'
>;

/**
 * This is `T` if that is a record: a plain object whose values are arrays of the type `Array`,
 * numbers, bigints, lists of such arrays, or further records.
 */
export type RecordOf<T, Array = Data> = T extends
  readonly unknown[] | Data | ((...args: never) => unknown)
  ? never
  : T extends object
    ? { [Key in keyof T]: ValueOfRecord<T[Key], Array> }
    : never;

/** This is `T` if a record may hold that. */
export type ValueOfRecord<T, Array> = T extends Array | number | bigint | readonly Array[]
  ? T
  : RecordOf<T, Array>;

/** The type of `allreduce`. */
export interface Allreduce<Blocks extends boolean> {
  /** Reduces a number, as float64. */
  (value: number, options?: ScalarOptions<Blocks, AllreduceOptions>): Returns<Blocks, number>;
  /** Reduces a bigint, as int64. */
  (value: bigint, options?: ScalarOptions<Blocks, AllreduceOptions>): Returns<Blocks, bigint>;
  /** Reduces each array of a list in place, as one fused call. They must not overlap. */
  <const List extends readonly Reducible[]>(
    arrays: List,
    options?: FusedOptions<Blocks, AllreduceOptions>,
  ): Returns<Blocks, List>;
  /** Reduces a record's arrays in place, and gives a new record with them and the resulting numbers. */
  <T extends object>(
    record: T & RecordOf<T, Reducible>,
    options?: FusedOptions<Blocks, AllreduceOptions>,
  ): Returns<Blocks, T>;
  /** Reduces `data` in place, or into `out`. */
  <T extends Reducible, Out extends Alike<T> = T>(
    data: T,
    options?: OptionsIn<Blocks, AllreduceOptions<Out>>,
  ): Returns<Blocks, NoInfer<Out>>;
}

/** The type of `reduce`. */
export interface Reduce<Blocks extends boolean> {
  /** Reduces a number, as float64. */
  (
    value: number,
    options?: ScalarOptions<Blocks, ReduceOptions>,
  ): Returns<Blocks, number | undefined>;
  /** Reduces a bigint, as int64. */
  (
    value: bigint,
    options?: ScalarOptions<Blocks, ReduceOptions>,
  ): Returns<Blocks, bigint | undefined>;
  /** Reduces each array of a list into the root's, as one fused call. They must not overlap. */
  <const List extends readonly Reducible[]>(
    arrays: List,
    options?: FusedOptions<Blocks, ReduceOptions>,
  ): Returns<Blocks, List | undefined>;
  /** Reduces a record's arrays into the root's, which gets a new record with the resulting numbers. */
  <T extends object>(
    record: T & RecordOf<T, Reducible>,
    options?: FusedOptions<Blocks, ReduceOptions>,
  ): Returns<Blocks, T | undefined>;
  /** Reduces `data` into the root's, or into its `out`. */
  <T extends Reducible, Out extends Alike<T> = T>(
    data: T,
    options?: OptionsIn<Blocks, ReduceOptions<Out>>,
  ): Returns<Blocks, NoInfer<Out> | undefined>;
}

/** The type of `scan`. */
export interface Scan<Blocks extends boolean> {
  /** Scans a number, as float64. */
  (value: number, options?: ScalarOptions<Blocks, ScanOptions>): Returns<Blocks, number>;
  /** Scans a bigint, as int64. */
  (value: bigint, options?: ScalarOptions<Blocks, ScanOptions>): Returns<Blocks, bigint>;
  /** Scans `data` in place, or into `out`. */
  <T extends Reducible, Out extends Alike<T> = T>(
    data: T,
    options?: OptionsIn<Blocks, ScanOptions<Out>>,
  ): Returns<Blocks, NoInfer<Out>>;
}

/** The type of `reduceScatter`. */
export type ReduceScatter<Blocks extends boolean> = <T extends Reducible, Out extends Alike<T> = T>(
  data: T,
  options?: OptionsIn<Blocks, ReduceScatterOptions<Out>>,
) => Returns<Blocks, NoInfer<Out>>;

/** The type of `broadcast`. */
export interface Broadcast<Blocks extends boolean> {
  /** Gives the root's number. */
  (value: number, options?: ScalarOptions<Blocks, BroadcastOptions>): Returns<Blocks, number>;
  /** Gives the root's bigint. */
  (value: bigint, options?: ScalarOptions<Blocks, BroadcastOptions>): Returns<Blocks, bigint>;
  /** Overwrites each array of a list, as one fused call. They must not overlap. */
  <const List extends readonly Data[]>(
    arrays: List,
    options?: OptionsIn<Blocks, BroadcastOptions>,
  ): Returns<Blocks, List>;
  /** Overwrites a record's arrays, and gives a new record with them and the root's numbers. */
  <T extends object>(
    record: T & RecordOf<T>,
    options?: OptionsIn<Blocks, BroadcastOptions>,
  ): Returns<Blocks, T>;
  /** Overwrites `data` with the root's. */
  <T extends Data>(data: T, options?: OptionsIn<Blocks, BroadcastOptions>): Returns<Blocks, T>;
}

/** The type of `allgather`. */
export interface Allgather<Blocks extends boolean> {
  /** Gives every rank's number. */
  (value: number, options?: OptionsIn<Blocks, BarrierOptions>): Returns<Blocks, Storage['float64']>;
  /** Gives every rank's bigint. */
  (value: bigint, options?: OptionsIn<Blocks, BarrierOptions>): Returns<Blocks, Storage['int64']>;
  /** Gives every rank's data, in `out` or a new array. `data` may be this rank's piece of `out`. */
  <T extends Data, Out extends Alike<T> = T>(
    data: T,
    options?: OptionsIn<Blocks, AllgatherOptions<Out>>,
  ): Returns<Blocks, NoInfer<Out>>;
}

/** The type of `alltoall`. */
export type Alltoall<Blocks extends boolean> = <T extends Data, Out extends Alike<T> = T>(
  data: T,
  options?: OptionsIn<Blocks, AlltoallOptions<Out>>,
) => Returns<Blocks, NoInfer<Out>>;

/** What `alltoallv` gives. */
export interface AlltoallvResult<T = Data> {
  /** The pieces that arrived, in rank order. */
  data: T;
  /** How many elements came from each rank. */
  counts: number[];
}

/** The type of `alltoallv`. */
export type Alltoallv<Blocks extends boolean> = <T extends Data, Out extends Alike<T> = T>(
  data: T,
  options: OptionsIn<Blocks, AlltoallvOptions<Out>>,
) => Returns<Blocks, AlltoallvResult<NoInfer<Out>>>;

/** One rank's piece of an even division. */
export interface Shard {
  /** The index of its first element. */
  begin: number;
  /** The index after its last. */
  end: number;
  /** The length of every rank's piece. */
  counts: number[];
}

/** The type of `gather`. */
export type Gather<Blocks extends boolean> = <T extends Data, Out extends Alike<T> = T>(
  data: T,
  options?: OptionsIn<Blocks, GatherOptions<Out>>,
) => Returns<Blocks, NoInfer<Out> | undefined>;

/** The type of `scatter`. */
export type Scatter<Blocks extends boolean> = <T extends Data>(
  data: T,
  options?: OptionsIn<Blocks, ScatterOptions<NoInfer<Alike<T>>>>,
) => Returns<Blocks, T>;

/** The type of `barrier`. */
export type Barrier<Blocks extends boolean> = (
  options?: OptionsIn<Blocks, BarrierOptions>,
) => Returns<Blocks, void>;

/** The type of `send`. */
export type Send<Blocks extends boolean> = (
  data: Data,
  options: OptionsIn<Blocks, SendOptions>,
) => Returns<Blocks, void>;

/** The type of `recv`. */
export type Recv<Blocks extends boolean> = <T extends Data>(
  data: T,
  options: OptionsIn<Blocks, RecvOptions>,
) => Returns<Blocks, T>;

/**
 * The type of `broadcastObject`. Only the root's value matters, so the others may give `undefined`.
 */
export type BroadcastObject<Blocks extends boolean> = <T>(
  value: T | undefined,
  options?: OptionsIn<Blocks, BroadcastObjectOptions>,
) => Returns<Blocks, T>;

/** The type of `allgatherObject`. */
export type AllgatherObject<Blocks extends boolean> = <T>(
  value: T,
  options?: OptionsIn<Blocks, AllgatherObjectOptions>,
) => Returns<Blocks, T[]>;

/** The type of `sendObject`. */
export type SendObject<Blocks extends boolean> = (
  value: unknown,
  options: OptionsIn<Blocks, SendObjectOptions>,
) => Returns<Blocks, void>;

/** A message, as `recvObject` gives it. */
export interface ReceivedObject<T = unknown> {
  /** A clone of what was sent. */
  value: T;
  /** The rank that sent it. */
  from: number;
  /** The tag that it was sent with. */
  tag: string;
}

/** The type of `recvObject`. Nothing checks that the value is a `T`. */
export type RecvObject<Blocks extends boolean> = <T = unknown>(
  options?: OptionsIn<Blocks, RecvObjectOptions>,
) => Returns<Blocks, ReceivedObject<T>>;

/** What `stats` gives. */
export interface Stats {
  /** How many calls have ended, whether or not they succeeded. */
  calls: number;
  /** The size of the `data` or the value of those that succeeded. */
  bytes: number;
  /**
   * The time spent waiting for peers to arrive at a call, so a straggler is the rank with the
   * least. Waits under 50 µs may go uncounted.
   */
  waitMs: number;
  /** How many async calls have yet to settle. */
  pending: number;
}
