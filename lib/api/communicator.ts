import { Operation, type Handle } from '../addon/index.js';
import { builtInClass, orOutOfMemory } from './host-arrays.js';
import { allreduce } from './calls/allreduce.js';
import * as arrays from './calls/arrays.js';
import * as objects from './calls/objects.js';
import * as transfers from './calls/p2p.js';
import { checkOptions } from './arguments.js';
import { Channel, Pending } from './state.js';
import type { Communicator as Public } from './communicator-type.js';
import { bytesOf } from './device.js';
import { isHalf, storageOf, type DType } from '../common/dtypes.js';
import { invalidArgument, messageOf } from '../common/errors.js';
import { integerIn } from '../common/validate.js';

const LONGEST_REASON = 4096;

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

export function communicatorOver(
  channel: Channel,
  locality = localityOf(channel.rank, channel.hosts),
): Public {
  return new Communicator(channel, locality) as unknown as Public;
}

export function channelOf(communicator: Public): Channel {
  return Communicator.channelOf(communicator as unknown as Communicator);
}

/** Implements the public interface, but trusts none of its types: callers may be JavaScript. */
class Communicator {
  readonly #channel: Channel;

  constructor(channel: Channel, locality: Locality) {
    this.#channel = channel;
    const { rank, size, card, heritage } = channel;
    const facts = { rank, size, ...locality, backend: heritage.backend, device: card };
    for (const [name, value] of Object.entries(facts)) {
      Object.defineProperty(this, name, { value, enumerable: true });
    }
  }

  static channelOf(communicator: Communicator): Channel {
    return communicator.#channel;
  }

  allreduce(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.allreduce, allreduce, data, options);
  }

  allreduceSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.allreduce, allreduce, data, options);
  }

  reduce(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.reduce, arrays.reduce, data, options);
  }

  reduceSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.reduce, arrays.reduce, data, options);
  }

  reduceScatter(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.reduceScatter, arrays.reduceScatter, data, options);
  }

  reduceScatterSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.reduceScatter, arrays.reduceScatter, data, options);
  }

  broadcast(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.broadcast, arrays.broadcast, data, options);
  }

  broadcastSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.broadcast, arrays.broadcast, data, options);
  }

  allgather(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.allgather, arrays.allgather, data, options);
  }

  allgatherSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.allgather, arrays.allgather, data, options);
  }

  gather(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.gather, arrays.gather, data, options);
  }

  gatherSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.gather, arrays.gather, data, options);
  }

  scatter(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.scatter, arrays.scatter, data, options);
  }

  scatterSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.scatter, arrays.scatter, data, options);
  }

  alltoall(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.alltoall, arrays.alltoall, data, options);
  }

  alltoallSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.alltoall, arrays.alltoall, data, options);
  }

  barrier(options?: unknown) {
    return this.#channel.call(Operation.barrier, arrays.barrier, undefined, options);
  }

  barrierSync(options?: unknown) {
    return this.#channel.callSync(Operation.barrier, arrays.barrier, undefined, options);
  }

  send(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.send, transfers.send, data, options);
  }

  sendSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.send, transfers.send, data, options);
  }

  recv(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.recv, transfers.recv, data, options);
  }

  recvSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(Operation.recv, transfers.recv, data, options);
  }

  broadcastObject(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.broadcastObject, objects.broadcastObject, data, options);
  }

  broadcastObjectSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(
      Operation.broadcastObject,
      objects.broadcastObject,
      data,
      options,
    );
  }

  allgatherObject(data: unknown, options?: unknown) {
    return this.#channel.call(Operation.allgatherObject, objects.allgatherObject, data, options);
  }

  allgatherObjectSync(data: unknown, options?: unknown) {
    return this.#channel.callSync(
      Operation.allgatherObject,
      objects.allgatherObject,
      data,
      options,
    );
  }

  alloc(dtype: DType, length: number) {
    const channel = this.#channel;
    channel.requireOpen();
    const bytes = bytesOf(dtype, length);
    const half = dtype === 'float16' ? builtInClass('Float16Array') : undefined;
    const Class = isHalf(dtype) ? half : storageOf(dtype);
    if (!Class)
      throw invalidArgument('dtype', "one that has a class ('uint16' holds 16-bit floats)", dtype);
    return orOutOfMemory(length, () => {
      const buffer = channel.native.allocate(channel.handle, bytes);
      return buffer ? new Class(buffer) : new Class(length);
    });
  }

  split(options: unknown) {
    const issue = (channel: Channel) => split(channel, options, communicatorOver);
    return this.#channel.call(Operation.split, issue, undefined, options);
  }

  abort(reason?: unknown): void {
    const { isAlive, native, handle } = this.#channel;
    const text = reason === undefined ? '' : messageOf(reason);
    if (isAlive) native.abort(handle, text.slice(0, LONGEST_REASON));
  }

  close(): Promise<void> {
    return this.#channel.close();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.close();
  }
}

function split<Child>(
  channel: Channel,
  options: unknown,
  wrap: (child: Channel) => Child,
): Pending<Child | undefined> {
  const given = checkOptions(options);
  if (!('color' in given)) throw invalidArgument('options', 'an object with a color', options);
  const color = given.color === undefined ? undefined : integerIn('color', given.color, -Infinity);
  const key = given.key === undefined ? channel.rank : integerIn('key', given.key, -Infinity);

  channel.enter(Operation.split);
  const id = channel.native.split(channel.handle, color, key, given.name);
  const adopt = channel.witness?.split(color);
  channel.witness?.record(Operation.split, {});
  return new Pending(id, (handle) => {
    if (handle === undefined) return undefined;
    const child = new Channel(handle as Handle, channel.heritage);
    adopt?.(child);
    return wrap(child);
  });
}
