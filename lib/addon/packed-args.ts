// A call's small arguments travel to the addon packed into one integer, because every argument
// that crosses Node-API separately costs time. native/binding/packed_args.h unpacks them, and
// test/native/enums.test.ts checks that both sides have this layout:
//
//   bits 0-4    CollectiveType
//   bits 5-8    reduction operator
//   bits 9-12   dtype
//   bits 13-15  flags: BLOCKING, HAS_PENDING_CALLS, IN_PLACE
//   bits 16-31  root, or the peer of a send or a receive
//
// The root comes last because V8 may have to allocate a number of more than 30 bits on the heap.
// That then happens only in a job of more than 16,384 ranks.
import { dtypeCode, opCode, type DType, type Op } from '../common/dtypes.js';

/** The kinds of call. The values are those of the matching enum in native/core/types.h. */
export enum CollectiveType {
  allreduce,
  reduce,
  reduceScatter,
  broadcast,
  allgather,
  gather,
  scatter,
  alltoall,
  barrier,
  send,
  recv,
  broadcastObject,
  allgatherObject,
  split,
  scan,
  exclusiveScan,
  alltoallv,
  sendObject,
  recvObject,
}

const TYPE_BITS = 5;
const OP_BITS = 4;
const DTYPE_BITS = 4;
const FLAG_BITS = 3;
const ROOT_BITS = 16;

const OP_SHIFT = TYPE_BITS;
const DTYPE_SHIFT = OP_SHIFT + OP_BITS;
const FLAG_SHIFT = DTYPE_SHIFT + DTYPE_BITS;
const ROOT_SHIFT = FLAG_SHIFT + FLAG_BITS;

/** The call is a Sync one, so the addon may keep the JavaScript thread until it has finished. */
export const BLOCKING = 1 << FLAG_SHIFT;
/** Earlier calls have promises that are still unsettled, and this one must not settle first. */
export const HAS_PENDING_CALLS = 1 << (FLAG_SHIFT + 1);
/** The output is the same array as the input, and is not passed a second time. */
export const IN_PLACE = 1 << (FLAG_SHIFT + 2);

/** The size of the largest job, since any rank must fit in the root's field. */
export const MAX_RANKS = 2 ** ROOT_BITS;

/** Packs everything but the flags, which the caller adds with `|`. */
export function packArgs(
  type: CollectiveType,
  op: Op = 'sum',
  dtype: DType = 'uint8',
  root = 0,
): number {
  return type | (opCode(op) << OP_SHIFT) | (dtypeCode(dtype) << DTYPE_SHIFT) | (root << ROOT_SHIFT);
}
