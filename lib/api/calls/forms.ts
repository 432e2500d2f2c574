// The calls whose `data` may be more than an array. Each passes it on according to its form.
import { dtypeOfScalar, isAnyArray, isScalar } from '../arguments.js';
import type { CallOptions } from '../read-options.js';
import { isRecord, noneOfTheForms, RecordSnapshot } from '../record.js';
import type { CommunicatorState, StartCall } from '../state.js';
import * as arrays from './arrays.js';
import { startList, startRecord } from './fused.js';
import * as pieces from './pieces.js';
import { startScalar } from './scalars.js';
import { CollectiveType } from '../../addon/packed-args.js';
import { invalidArgument } from '../../common/errors.js';

/** This is written out, so that the commonest call has a direct path. */
export function allreduce(state: CommunicatorState, data: unknown, options: CallOptions): unknown {
  return isAnyArray(data)
    ? arrays.allreduce(state, data, options)
    : startOther(state, CollectiveType.allreduce, data, options);
}

function inAnyForm(type: CollectiveType, startArray: StartCall<unknown>): StartCall<unknown> {
  return (state, data, options) =>
    isAnyArray(data) ? startArray(state, data, options) : startOther(state, type, data, options);
}

export const reduce = inAnyForm(CollectiveType.reduce, arrays.reduce);
export const broadcast = inAnyForm(CollectiveType.broadcast, arrays.broadcast);

function startOther(
  state: CommunicatorState,
  type: CollectiveType,
  data: unknown,
  options: CallOptions,
): unknown {
  if (isScalar(data)) return startScalar(state, type, data, options);
  if (Array.isArray(data)) return startList(state, type, data, options);
  if (isRecord(data) || data instanceof RecordSnapshot)
    return startRecord(state, type, data, options);
  throw noneOfTheForms('data', data);
}

export function scan(state: CommunicatorState, data: unknown, options: CallOptions): unknown {
  const { op, exclusive = false } = options;
  if (typeof exclusive !== 'boolean')
    throw invalidArgument('exclusive', 'true or false', exclusive);
  if (op === 'avg') throw invalidArgument('op', "one that a scan takes, such as 'sum'", op);
  const type = exclusive ? CollectiveType.exclusiveScan : CollectiveType.scan;
  return isScalar(data)
    ? startScalar(state, type, data, options)
    : arrays.allreduce(state, data, options, type);
}

export function allgather(state: CommunicatorState, data: unknown, options: CallOptions): unknown {
  if (!isScalar(data)) return pieces.allgather(state, data, options);
  const isNumber = dtypeOfScalar('data', data) === 'float64';
  const array = isNumber ? Float64Array.of(data as number) : BigInt64Array.of(data as bigint);
  return pieces.allgather(state, array, options);
}
