// The part of the suite that runs in the test process. It sends each rank its steps, and compares
// what the rank saw with the model.
import assert from 'node:assert/strict';
import type { DType } from 'node-collectives';
import type { Rank } from '../support/job.js';
import { floatAt, isFloat, type Elements } from './reference.js';
import { bytesOf } from './values.js';

/** A scalar is a number or a bigint, which the model treats as an array of one element. */
export type Memory = 'ordinary' | 'shared' | 'alloc' | 'card' | 'scalar';

/** Where an array lives. With a margin, it is a subarray that starts so many elements in. */
export interface Location {
  memory: Memory;
  margin: number;
}

export interface Contents {
  dtype: DType;
  values: Elements;
  /** Set for the result of a reduction, whose NaNs may have any payload. */
  anyNanPayload?: boolean;
  /** The error allowed in each element. */
  tolerance?: Float64Array;
}

/** A record, in which each array or scalar is given by its key in the step's `arrays`. */
export interface Shape {
  [key: string]: string | string[] | Shape;
}

/** One call on one rank. */
export interface Step {
  method: string;
  options: Record<string, unknown>;
  /** `data`, `out` and `source`; or with `list`, the list's arrays by index. */
  arrays: Record<string, Contents & Location>;
  list?: boolean;
  record?: Shape;
  outIsData?: boolean;
  /** For a call in place: the array in this role is a subarray of the one in another. */
  piece?: { role: string; of: string; begin: number; end: number };
}

export interface Prediction {
  step: Step;
  returned: 'data' | 'out' | 'new' | 'nothing';
  /** Every other array of the step must be unchanged. */
  written: Record<string, Contents>;
  /** The role of an array that may hold anything afterwards. */
  unspecified?: string;
  /** How many elements an alltoallv brings from each rank. */
  counts?: number[];
}

/** The communicator under test. */
export interface Subject {
  readonly ranks: readonly Rank[];
  readonly size: number;
  /** Whether floats are reduced in rank order, under the package's own rules. */
  readonly exact: boolean;
  /** Whether the consistency check is on, so that ranks compare their calls. */
  readonly checked: boolean;
  readonly memories: readonly Memory[];
  /** The key in the ranks' `state` of a communicator other than their first. */
  readonly group?: string;
}

interface Observation {
  returned: Prediction['returned'];
  arrays: Record<string, Elements>;
  counts?: number[];
}

const PERFORM = { module: new URL('perform.mjs', import.meta.url), name: 'perform' };

/** Has each rank issue its steps in one synchronous run, and checks every prediction. */
export async function verify(subject: Subject, byRank: readonly Prediction[][]): Promise<void> {
  const runs = subject.ranks.map(async (process, rank) => {
    const predictions = byRank[rank]!;
    const steps = predictions.map(({ step }) => step);
    const seen = (await process.run(PERFORM, { steps, group: subject.group })) as Observation[];
    for (const [index, prediction] of predictions.entries()) {
      const { step, returned, written, unspecified, counts } = prediction;
      const where = `${step.method} on rank ${rank}`;
      assert.equal(seen[index]!.returned, returned, `${where} should return ${returned}`);
      assert.deepEqual(seen[index]!.counts, counts);
      for (const [role, expected] of Object.entries({ ...step.arrays, ...written })) {
        if (role === unspecified) continue;
        compare(`${where}, ${role}`, seen[index]!.arrays[role]!, expected);
      }
    }
  });
  // The next case must not start on one rank while this one still runs on another.
  await Promise.allSettled(runs);
  await Promise.all(runs);
}

export function compare(where: string, actual: Elements, expected: Contents): void {
  const { dtype, values, anyNanPayload, tolerance } = expected;
  assert.equal(actual.constructor, values.constructor, `${where} has the wrong class`);
  assert.equal(actual.length, values.length, `${where} has the wrong length`);
  if (bytesOf(actual).equals(bytesOf(values))) return;

  const bitsAt = (array: Elements, index: number) => bytesOf(array.subarray(index, index + 1));
  const valueAt = (array: Elements, index: number) =>
    isFloat(dtype) ? floatAt(dtype, array, index) : array[index]!;
  for (let index = 0; index < values.length; index++) {
    const [got, wanted] = [valueAt(actual, index), valueAt(values, index)];
    let agrees = Object.is(got, wanted);
    if (tolerance) agrees = Math.abs(Number(got) - Number(wanted)) <= tolerance[index]!;
    else if (!anyNanPayload) agrees = bitsAt(actual, index).equals(bitsAt(values, index));
    if (!agrees) assert.fail(`${where}[${index}] is ${show(got)}, but should be ${show(wanted)}`);
  }
}

const show = (value: number | bigint) => (Object.is(value, -0) ? '-0' : String(value));
