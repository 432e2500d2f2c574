// What our own commands and tests may ask of a communicator. Not public.
import { addon, dtypeCode, opCode } from '../addon/index.js';
import type { Communicator } from './communicator-type.js';
import type { DType, Op } from '../common/dtypes.js';
import { channelOf } from './communicator.js';

function handleOf(communicator: Communicator) {
  const channel = channelOf(communicator);
  channel.requireOpen();
  return channel.handle;
}

/** How the backend has reduced this pair so far. */
export function routeOf(communicator: Communicator, dtype: DType, op: Op) {
  return addon().route(handleOf(communicator), dtypeCode(dtype), opCode(op));
}

/** The versions of the backend's libraries; empty for `cpu`, which has none. */
export function versionOf(communicator: Communicator): string {
  const { backend, libraries } = channelOf(communicator).heritage;
  return backend === 'cpu' ? '' : addon().libraryVersion(backend, libraries);
}

/** On `cpu`: the bytes that this rank has read and written, and those that the ranks share. */
export function trafficOf(communicator: Communicator) {
  return addon().traffic(handleOf(communicator));
}
