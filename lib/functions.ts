// The async calls of the default communicator, as functions.
import type * as C from './api/call-types.js';
import type { Communicator } from './api/communicator-type.js';
import { onDefault } from './default.js';

type Method = (this: Communicator, data: unknown, options: unknown) => Promise<unknown>;

function forward<Name extends keyof Communicator>(name: Name, clones = false): Communicator[Name] {
  const call = (communicator: Communicator, data: unknown, options: unknown) =>
    (communicator[name] as Method).call(communicator, data, options);
  return ((data: unknown, options: unknown) =>
    onDefault(call, data, options, clones)) as Communicator[Name];
}

/** Combines every rank's array, scalar or list of arrays, and gives all ranks the result. */
export const allreduce: C.Allreduce<false> = forward('allreduce');

/** As `allreduce`, on the root only. Other ranks get `undefined`, with nothing written. */
export const reduce: C.Reduce<false> = forward('reduce');

/** Gives each rank its equal piece of the reduction, in `out` or a new array. */
export const reduceScatter: C.ReduceScatter<false> = forward('reduceScatter');

/** Overwrites `data` with the root's. */
export const broadcast: C.Broadcast<false> = forward('broadcast');

/** Gives every rank's data in rank order, in `out` or a new array. */
export const allgather: C.Allgather<false> = forward('allgather');

/** As `allgather`, on the root only. Other ranks get `undefined`. */
export const gather: C.Gather<false> = forward('gather');

/** Fills `data` with this rank's piece of the root's `source`. */
export const scatter: C.Scatter<false> = forward('scatter');

/** Gives piece `rank` of every rank's data in rank order, in `out` or a new array. */
export const alltoall: C.Allgather<false> = forward('alltoall');

/** Waits until every rank has called it. */
export const barrier: C.Barrier<false> = forward('barrier');

/** Sends `data` to one rank. It settles only once that rank has posted its receive. */
export const send: C.Send<false> = forward('send');

/** Fills `data` from one rank's send. */
export const recv: C.Recv<false> = forward('recv');

/** Gives a structured clone of the root's value, which may take up to 64 MiB. */
export const broadcastObject: C.BroadcastObject<false> = forward('broadcastObject', true);

/** Gives structured clones of every rank's value, in rank order; up to 64 MiB each. */
export const allgatherObject: C.AllgatherObject<false> = forward('allgatherObject', true);
