// The package's entry point. It only re-exports, and what it exports is the public surface that the
// reports in api/ record. Importing it does not load the addon: the first use does.
import { lendRequire, takeBackRequire } from './common/bundle.js';

lendRequire();

export { connect, init, type ConnectOptions } from './default.js';
export { CollectiveError, type ErrorCode } from './common/errors.js';
export {
  allgather,
  allgatherObject,
  allreduce,
  alltoall,
  barrier,
  broadcast,
  broadcastObject,
  gather,
  recv,
  reduce,
  reduceScatter,
  scatter,
  send,
} from './default.js';
export { backends, type BackendInfo } from './bootstrap/backends.js';
export { createId } from './bootstrap/endpoint.js';

export type {
  AllgatherObjectOptions,
  AllgatherOptions,
  AllreduceOptions,
  AlltoallOptions,
  BarrierOptions,
  BroadcastObjectOptions,
  BroadcastOptions,
  GatherOptions,
  RecvOptions,
  ReduceOptions,
  ReduceScatterOptions,
  ScatterOptions,
  SendOptions,
  SplitOptions,
} from './api/call-options.js';
export type { Communicator } from './api/communicator-type.js';
export type { Device, DeviceArray } from './api/device.js';
export type { DType, Op } from './common/dtypes.js';
export type { MockWorld } from './mock/world.js';
export type { Backend, Options } from './common/options.js';

takeBackRequire();
