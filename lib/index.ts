// The package's entry point. It only re-exports, and what it exports is the public surface that the
// reports in api/ record. Importing it does not load the addon: the first use does.
import { lendRequire, takeBackRequire } from './common/bundle.js';

lendRequire();

export { connect, init, type ConnectOptions } from './default.js';
export { CollectiveError, type ErrorCode, type ErrorDetails } from './common/errors.js';
export {
  allgather,
  allgatherObject,
  allreduce,
  alltoall,
  alltoallv,
  barrier,
  broadcast,
  broadcastObject,
  gather,
  recv,
  recvObject,
  reduce,
  reduceScatter,
  scan,
  scatter,
  send,
  sendObject,
} from './default.js';
export { backends, type BackendInfo } from './bootstrap/backends.js';
export { createId } from './bootstrap/endpoint.js';

export type * from './api/call-options.js';
export type * from './api/call-types.js';
export type { Communicator } from './api/communicator-type.js';
export type { Device, DeviceArray, HostArrayOf } from './api/device.js';
export type { HalfArray, NumericArray, TypedArray } from './api/host-arrays.js';
export type { DType, Op, Storage } from './common/dtypes.js';
export type { Backend, Options } from './common/options.js';
export type { MockCall, MockWorld } from './mock/world.js';
export type { CardInfo } from './vendors/cards.js';

takeBackRequire();
