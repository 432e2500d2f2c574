// Every call that takes a turn in a communicator's order has one row here. Its async method, its
// Sync method and its top-level form are all made from that row.

import * as arrays from './arrays.js';
import * as forms from './forms.js';
import * as objects from './objects.js';
import * as p2p from './p2p.js';
import * as pieces from './pieces.js';
import type { CallKind, OptionName } from '../read-options.js';
import type { StartCall } from '../state.js';
import { CollectiveType } from '../../addon/packed-args.js';

export interface CallRow extends CallKind {
  type: CollectiveType;
  start: StartCall<unknown>;
}

type Row = [takes: CallRow['takes'], start: StartCall<unknown>, ...options: OptionName[]];

const ROWS = {
  allreduce: ['any form', forms.allreduce, 'op', 'out', 'dtype'],
  reduce: ['any form', forms.reduce, 'op', 'root', 'out', 'dtype'],
  reduceScatter: ['data', pieces.reduceScatter, 'op', 'counts', 'out', 'dtype'],
  broadcast: ['any form', forms.broadcast, 'root', 'dtype'],
  allgather: ['data', forms.allgather, 'counts', 'out', 'dtype'],
  gather: ['data', pieces.gather, 'root', 'counts', 'out', 'dtype'],
  scatter: ['data', pieces.scatter, 'root', 'counts', 'source', 'dtype'],
  alltoall: ['data', pieces.alltoall, 'out', 'dtype'],
  alltoallv: ['data', pieces.alltoallv, 'counts', 'out', 'dtype'],
  scan: ['data', forms.scan, 'op', 'exclusive', 'out', 'dtype'],
  barrier: ['nothing', arrays.barrier],
  send: ['data', p2p.send, 'to', 'dtype'],
  recv: ['data', p2p.recv, 'from', 'dtype'],
  broadcastObject: ['value', objects.broadcastObject, 'root'],
  allgatherObject: ['value', objects.allgatherObject],
} satisfies Partial<Record<keyof typeof CollectiveType, Row>>;

export type CallName = keyof typeof ROWS;

export function rowOf(name: keyof typeof CollectiveType, [takes, start, ...own]: Row): CallRow {
  const options: OptionName[] = [...own, 'name', 'timeout', 'signal'];
  return { name, type: CollectiveType[name], options, takes, start };
}

export const CALLS = Object.fromEntries(
  Object.entries(ROWS).map(([name, row]) => [name, rowOf(name as CallName, row)]),
) as Record<CallName, CallRow>;
