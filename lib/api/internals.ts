// The entry point through which this package's commands, tests and benchmarks ask a communicator
// for details that are not public.
import type { Communicator } from './communicator-type.js';
import { stateOf } from './communicator.js';
import { addon } from '../addon/index.js';
import { dtypeCode, opCode, type DType, type Op } from '../common/dtypes.js';

function handleOf(communicator: Communicator) {
  const state = stateOf(communicator);
  state.requireOpen();
  return state.handle;
}

/** Tells how the backend reduces this dtype with this operator, going by the calls so far. */
export function routeOf(communicator: Communicator, dtype: DType, op: Op) {
  return addon().route(handleOf(communicator), dtypeCode(dtype), opCode(op));
}

/**
 * Returns the versions of the backend's libraries, or an empty string for `cpu`, which has none.
 */
export function versionOf(communicator: Communicator): string {
  const { backend, libraries } = stateOf(communicator).config;
  return addon().libraryVersion(backend, libraries);
}

/**
 * On `cpu`, counts the bytes that this rank has read and written, and those that the ranks share.
 */
export function byteCountsOf(communicator: Communicator) {
  return addon().byteCounts(handleOf(communicator));
}
