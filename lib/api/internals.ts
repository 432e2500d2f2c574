// What our own commands and tests may ask of a communicator. Not public.
import type { Communicator } from './communicator-type.js';
import { stateOf } from './communicator.js';
import { addon } from '../addon/index.js';
import { dtypeCode, opCode, type DType, type Op } from '../common/dtypes.js';

function handleOf(communicator: Communicator) {
  const state = stateOf(communicator);
  state.requireOpen();
  return state.handle;
}

/** How the backend has reduced this pair so far. */
export function routeOf(communicator: Communicator, dtype: DType, op: Op) {
  return addon().route(handleOf(communicator), dtypeCode(dtype), opCode(op));
}

/** The versions of the backend's libraries; empty for `cpu`, which has none. */
export function versionOf(communicator: Communicator): string {
  const { backend, libraries } = stateOf(communicator).config;
  return backend === 'cpu' ? '' : addon().libraryVersion(backend, libraries);
}

/** On `cpu`: the bytes that this rank has read and written, and those that the ranks share. */
export function trafficOf(communicator: Communicator) {
  return addon().traffic(handleOf(communicator));
}
