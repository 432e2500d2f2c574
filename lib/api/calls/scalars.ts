// Starts a collective on a number or a bigint, which travels as an array of one element.
import { checkOp, checkRoot, dtypeOfScalar, type Scalar } from '../arguments.js';
import { unsupportedOption, type CallOptions } from '../read-options.js';
import { Pending, type CommunicatorState } from '../state.js';
import { startCollective } from './arrays.js';
import { CollectiveType } from '../../addon/packed-args.js';

type ScalarBuffer = Float64Array | BigInt64Array;

/**
 * One-element arrays that scalar calls reuse. A call that continues in the background keeps its
 * array, and the next call makes a new one.
 */
const scalarBuffers: { float64?: ScalarBuffer; int64?: ScalarBuffer } = {};

export function startScalar(
  state: CommunicatorState,
  type: CollectiveType,
  value: Scalar,
  options: CallOptions,
): unknown {
  if (options.out !== undefined || options.dtype !== undefined)
    throw unsupportedOption(options, 'a scalar', ['out', 'dtype']);
  const dtype = dtypeOfScalar('data', value);
  const op = type === CollectiveType.broadcast ? undefined : checkOp(options.op, dtype);
  const isRooted = type === CollectiveType.broadcast || type === CollectiveType.reduce;
  const root = isRooted ? checkRoot(options, state.size) : 0;
  const buffer = (scalarBuffers[dtype] ??=
    dtype === 'float64' ? new Float64Array(1) : new BigInt64Array(1));
  buffer[0] = value;
  const output = type === CollectiveType.reduce && state.rank !== root ? undefined : buffer;
  const result = startCollective(state, type, op, dtype, root, buffer, output, options);
  if (!(result instanceof Pending)) return output?.[0];
  scalarBuffers[dtype] = undefined;
  return pendingScalar(result);
}

function pendingScalar({ source, finish }: Pending<unknown>): Pending<unknown> {
  return new Pending(source, (result) => (finish(result) as ScalarBuffer | undefined)?.[0]);
}
