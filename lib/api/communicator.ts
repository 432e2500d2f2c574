// The Communicator class, whose methods are the calls that programs make.
//
// lib/api turns a program's call into a call of the addon. lib/bootstrap creates communicators, and
// programs use them directly or through lib/default.ts. Everything here runs on the JavaScript
// thread that created the communicator.
//
// A method passes its arguments to CommunicatorState (state.ts), together with a function from
// calls/. That function checks them (arguments.ts) and calls the addon. The state then returns the
// result, as a promise or by blocking. The public types are in communicator-type.ts, call-types.ts
// and call-options.ts, and device memory is in device.ts.
import type * as O from './call-options.js';
import { allreduce } from './calls/allreduce.js';
import * as arrays from './calls/arrays.js';
import * as objects from './calls/objects.js';
import * as p2p from './calls/p2p.js';
import type { Communicator as PublicCommunicator } from './communicator-type.js';
import { bytesOf, type Device } from './device.js';
import { builtInClass, orOutOfMemory, type HalfArray, type TypedArray } from './host-arrays.js';
import type { CallOptions } from './read-options.js';
import { CommunicatorState, MAX_REASON_LENGTH, Pending } from './state.js';
import type { CommunicatorHandle } from '../addon/index.js';
import { CollectiveType } from '../addon/packed-args.js';
import { isHalf, storageOf, type DType, type Storage } from '../common/dtypes.js';
import { CollectiveError, integerIn, invalidArgument, messageOf } from '../common/errors.js';
import type { Backend } from '../common/options.js';

// Symbol.asyncDispose arrived in Node 20.4. Earlier versions get the registered symbol that Node 20
// uses for it.
const ASYNC_DISPOSE: symbol = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose');

/** A rank's number among the ranks of its host, and how many of those there are. */
export interface Locality {
  localRank: number;
  localSize: number;
}

export function localityOf(rank: number, hosts: readonly number[]): Locality {
  const isLocal = (host: number) => host === hosts[rank];
  return {
    localRank: hosts.slice(0, rank).filter(isLocal).length,
    localSize: hosts.filter(isLocal).length,
  };
}

export function createCommunicator(
  state: CommunicatorState,
  locality = localityOf(state.rank, state.hosts),
): PublicCommunicator {
  return new Communicator(state, locality);
}

/** Returns a communicator's internal state. The package does not export this to programs. */
export function stateOf(communicator: PublicCommunicator): CommunicatorState {
  return Communicator.stateOf(communicator);
}

/**
 * Each call has two signatures. The first relates its result to its arguments, and the compiler
 * checks it against the public interface. The second is that of the body, which takes `unknown`
 * because a JavaScript caller can pass anything.
 *
 * The methods are written out one by one, not generated, so that V8 optimises each separately.
 */
class Communicator implements PublicCommunicator {
  // The constructor defines these, so that they are read-only at run time as well.
  declare readonly rank: number;
  declare readonly size: number;
  declare readonly localRank: number;
  declare readonly localSize: number;
  declare readonly backend: Backend;
  declare readonly device: Device | undefined;
  // This is the method that is defined under ASYNC_DISPOSE below.
  declare [Symbol.asyncDispose]: () => Promise<void>;

  readonly #state: CommunicatorState;

  constructor(state: CommunicatorState, locality: Locality) {
    this.#state = state;
    const { rank, size, device, config } = state;
    const properties = { rank, size, ...locality, backend: config.backend, device };
    for (const [name, value] of Object.entries(properties)) {
      Object.defineProperty(this, name, { value, enumerable: true });
    }
  }

  static stateOf(communicator: PublicCommunicator): CommunicatorState {
    if (#state in communicator) return communicator.#state;
    throw new TypeError('This communicator was not made by this copy of node-collectives');
  }

  allreduce<T, Out = T>(data: T, options?: O.AllreduceOptions<Out>): Promise<Out>;
  allreduce(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.allreduce, allreduce, data, options);
  }

  allreduceSync<T, Out = T>(data: T, options?: O.AllreduceOptions<Out>): Out;
  allreduceSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.allreduce, allreduce, data, options);
  }

  reduce<T, Out = T>(data: T, options?: O.ReduceOptions<Out>): Promise<Out | undefined>;
  reduce(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.reduce, arrays.reduce, data, options);
  }

  reduceSync<T, Out = T>(data: T, options?: O.ReduceOptions<Out>): Out | undefined;
  reduceSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.reduce, arrays.reduce, data, options);
  }

  reduceScatter<T, Out = T>(data: T, options?: O.ReduceScatterOptions<Out>): Promise<Out>;
  reduceScatter(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.reduceScatter, arrays.reduceScatter, data, options);
  }

  reduceScatterSync<T, Out = T>(data: T, options?: O.ReduceScatterOptions<Out>): Out;
  reduceScatterSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.reduceScatter, arrays.reduceScatter, data, options);
  }

  broadcast<T>(data: T, options?: O.BroadcastOptions): Promise<T>;
  broadcast(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.broadcast, arrays.broadcast, data, options);
  }

  broadcastSync<T>(data: T, options?: O.BroadcastOptions): T;
  broadcastSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.broadcast, arrays.broadcast, data, options);
  }

  allgather<T, Out = T>(data: T, options?: O.AllgatherOptions<Out>): Promise<Out>;
  allgather(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.allgather, arrays.allgather, data, options);
  }

  allgatherSync<T, Out = T>(data: T, options?: O.AllgatherOptions<Out>): Out;
  allgatherSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.allgather, arrays.allgather, data, options);
  }

  gather<T, Out = T>(data: T, options?: O.GatherOptions<Out>): Promise<Out | undefined>;
  gather(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.gather, arrays.gather, data, options);
  }

  gatherSync<T, Out = T>(data: T, options?: O.GatherOptions<Out>): Out | undefined;
  gatherSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.gather, arrays.gather, data, options);
  }

  scatter<T>(data: T, options?: O.ScatterOptions<unknown>): Promise<T>;
  scatter(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.scatter, arrays.scatter, data, options);
  }

  scatterSync<T>(data: T, options?: O.ScatterOptions<unknown>): T;
  scatterSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.scatter, arrays.scatter, data, options);
  }

  alltoall<T, Out = T>(data: T, options?: O.AlltoallOptions<Out>): Promise<Out>;
  alltoall(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.alltoall, arrays.alltoall, data, options);
  }

  alltoallSync<T, Out = T>(data: T, options?: O.AlltoallOptions<Out>): Out;
  alltoallSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.alltoall, arrays.alltoall, data, options);
  }

  barrier(options?: O.BarrierOptions): Promise<void>;
  barrier(options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.barrier, arrays.barrier, undefined, options);
  }

  barrierSync(options?: O.BarrierOptions): void;
  barrierSync(options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.barrier, arrays.barrier, undefined, options);
  }

  send(data: O.Data, options: O.SendOptions): Promise<void>;
  send(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.send, p2p.send, data, options);
  }

  sendSync(data: O.Data, options: O.SendOptions): void;
  sendSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.send, p2p.send, data, options);
  }

  recv<T>(data: T, options: O.RecvOptions): Promise<T>;
  recv(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.recv, p2p.recv, data, options);
  }

  recvSync<T>(data: T, options: O.RecvOptions): T;
  recvSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(CollectiveType.recv, p2p.recv, data, options);
  }

  broadcastObject<T>(value: T | undefined, options?: O.BroadcastObjectOptions): Promise<T>;
  broadcastObject(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.broadcastObject, objects.broadcastObject, data, options);
  }

  broadcastObjectSync<T>(value: T | undefined, options?: O.BroadcastObjectOptions): T;
  broadcastObjectSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(
      CollectiveType.broadcastObject,
      objects.broadcastObject,
      data,
      options,
    );
  }

  allgatherObject<T>(value: T, options?: O.AllgatherObjectOptions): Promise<T[]>;
  allgatherObject(data: unknown, options?: unknown): Promise<unknown> {
    return this.#state.call(CollectiveType.allgatherObject, objects.allgatherObject, data, options);
  }

  allgatherObjectSync<T>(value: T, options?: O.AllgatherObjectOptions): T[];
  allgatherObjectSync(data: unknown, options?: unknown): unknown {
    return this.#state.callSync(
      CollectiveType.allgatherObject,
      objects.allgatherObject,
      data,
      options,
    );
  }

  alloc<D extends Exclude<DType, 'float16' | 'bfloat16'>>(dtype: D, length: number): Storage[D];
  alloc(dtype: 'float16', length: number): HalfArray;
  alloc(dtype: DType, length: number): TypedArray {
    const state = this.#state;
    state.requireOpen();
    const bytes = bytesOf(dtype, length);
    const half = dtype === 'float16' ? builtInClass('Float16Array') : undefined;
    const Class = isHalf(dtype) ? half : storageOf(dtype);
    if (!Class)
      throw invalidArgument('dtype', "one that has a class ('uint16' holds 16-bit floats)", dtype);
    return orOutOfMemory(length, () => {
      const buffer = state.native.allocate(state.handle, bytes);
      return buffer ? new Class(buffer) : new Class(length);
    });
  }

  split(options: O.SplitOptions & { color: number }): Promise<PublicCommunicator>;
  split(options: O.SplitOptions): Promise<PublicCommunicator | undefined>;
  split(options: unknown): Promise<PublicCommunicator | undefined> {
    return this.#state.call(CollectiveType.split, split, undefined, options);
  }

  abort(reason?: unknown): void {
    const { isHandleValid, native, handle } = this.#state;
    const text = reason === undefined ? '' : messageOf(reason);
    if (isHandleValid) native.abort(handle, text.slice(0, MAX_REASON_LENGTH));
  }

  close(): Promise<void> {
    return this.#state.close();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.close();
  }
}

function split(
  state: CommunicatorState,
  _data: unknown,
  options: CallOptions,
): Pending<PublicCommunicator | undefined> {
  if (!options.hasColor) {
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      'split needs a color, as in split({ color: 0 })',
    );
  }
  const color =
    options.color === undefined ? undefined : integerIn('color', options.color, -Infinity);
  const key = options.key === undefined ? state.rank : integerIn('key', options.key, -Infinity);

  state.beforeCollective(CollectiveType.split);
  const id = state.native.split(state.handle, color, key, options.name);
  const observeChild = state.observer?.afterSplit(color);
  return new Pending(id, (handle) => {
    if (handle === undefined) return undefined;
    const child = new CommunicatorState(handle as CommunicatorHandle, state.config);
    observeChild?.(child);
    return createCommunicator(child);
  });
}
