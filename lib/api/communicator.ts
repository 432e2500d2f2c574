import type { CommunicatorHandle } from '../addon/index.js';
import { CollectiveType } from '../addon/packed-args.js';
import { builtInClass, orOutOfMemory } from './host-arrays.js';
import { allreduce } from './calls/allreduce.js';
import * as arrays from './calls/arrays.js';
import * as objects from './calls/objects.js';
import * as p2p from './calls/p2p.js';
import { checkOptions } from './arguments.js';
import { CommunicatorState, Pending } from './state.js';
import type { Communicator as Public } from './communicator-type.js';
import { bytesOf } from './device.js';
import { isHalf, storageOf, type DType } from '../common/dtypes.js';
import { integerIn, invalidArgument, messageOf } from '../common/errors.js';

const MAX_REASON_LENGTH = 4096;

// Node 20 has the symbol only from 20.4, under this name.
const ASYNC_DISPOSE: symbol = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose');

/** This rank among those of its host. */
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
): Public {
  return new Communicator(state, locality) as unknown as Public;
}

export function stateOf(communicator: Public): CommunicatorState {
  return Communicator.stateOf(communicator as unknown as Communicator);
}

/** Implements the public interface, but trusts none of its types: callers may be JavaScript. */
class Communicator {
  readonly #state: CommunicatorState;

  constructor(state: CommunicatorState, locality: Locality) {
    this.#state = state;
    const { rank, size, device, config } = state;
    const facts = { rank, size, ...locality, backend: config.backend, device };
    for (const [name, value] of Object.entries(facts)) {
      Object.defineProperty(this, name, { value, enumerable: true });
    }
  }

  static stateOf(communicator: Communicator): CommunicatorState {
    return communicator.#state;
  }

  allreduce(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.allreduce, allreduce, data, options);
  }

  allreduceSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.allreduce, allreduce, data, options);
  }

  reduce(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.reduce, arrays.reduce, data, options);
  }

  reduceSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.reduce, arrays.reduce, data, options);
  }

  reduceScatter(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.reduceScatter, arrays.reduceScatter, data, options);
  }

  reduceScatterSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.reduceScatter, arrays.reduceScatter, data, options);
  }

  broadcast(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.broadcast, arrays.broadcast, data, options);
  }

  broadcastSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.broadcast, arrays.broadcast, data, options);
  }

  allgather(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.allgather, arrays.allgather, data, options);
  }

  allgatherSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.allgather, arrays.allgather, data, options);
  }

  gather(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.gather, arrays.gather, data, options);
  }

  gatherSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.gather, arrays.gather, data, options);
  }

  scatter(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.scatter, arrays.scatter, data, options);
  }

  scatterSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.scatter, arrays.scatter, data, options);
  }

  alltoall(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.alltoall, arrays.alltoall, data, options);
  }

  alltoallSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.alltoall, arrays.alltoall, data, options);
  }

  barrier(options?: unknown) {
    return this.#state.call(CollectiveType.barrier, arrays.barrier, undefined, options);
  }

  barrierSync(options?: unknown) {
    return this.#state.callSync(CollectiveType.barrier, arrays.barrier, undefined, options);
  }

  send(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.send, p2p.send, data, options);
  }

  sendSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.send, p2p.send, data, options);
  }

  recv(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.recv, p2p.recv, data, options);
  }

  recvSync(data: unknown, options?: unknown) {
    return this.#state.callSync(CollectiveType.recv, p2p.recv, data, options);
  }

  broadcastObject(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.broadcastObject, objects.broadcastObject, data, options);
  }

  broadcastObjectSync(data: unknown, options?: unknown) {
    return this.#state.callSync(
      CollectiveType.broadcastObject,
      objects.broadcastObject,
      data,
      options,
    );
  }

  allgatherObject(data: unknown, options?: unknown) {
    return this.#state.call(CollectiveType.allgatherObject, objects.allgatherObject, data, options);
  }

  allgatherObjectSync(data: unknown, options?: unknown) {
    return this.#state.callSync(
      CollectiveType.allgatherObject,
      objects.allgatherObject,
      data,
      options,
    );
  }

  alloc(dtype: DType, length: number) {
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

  split(options: unknown) {
    const start = (state: CommunicatorState) => split(state, options, createCommunicator);
    return this.#state.call(CollectiveType.split, start, undefined, options);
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

function split<Child>(
  state: CommunicatorState,
  options: unknown,
  wrap: (child: CommunicatorState) => Child,
): Pending<Child | undefined> {
  const checked = checkOptions(options);
  if (!('color' in checked)) throw invalidArgument('options', 'an object with a color', options);
  const color =
    checked.color === undefined ? undefined : integerIn('color', checked.color, -Infinity);
  const key = checked.key === undefined ? state.rank : integerIn('key', checked.key, -Infinity);

  state.beforeCollective(CollectiveType.split);
  const id = state.native.split(state.handle, color, key, checked.name);
  const adopt = state.observer?.split(color);
  state.observer?.record(CollectiveType.split, {});
  return new Pending(id, (handle) => {
    if (handle === undefined) return undefined;
    const child = new CommunicatorState(handle as CommunicatorHandle, state.config);
    adopt?.(child);
    return wrap(child);
  });
}
