export { connect, init, type ConnectOptions } from './default.js';
export { CollectiveError, type ErrorCode } from './errors.js';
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
} from './functions.js';
export { backends, type BackendInfo } from './host/backends.js';
export { createId } from './job/id.js';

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
} from './call-options.js';
export type { Communicator } from './communicator.js';
export type { Device, DeviceArray } from './device.js';
export type { DType, Op } from './dtypes.js';
export type { MockWorld } from './mock/world.js';
export type { Backend, Options } from './options.js';
