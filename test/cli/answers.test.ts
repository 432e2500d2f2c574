// The known answers of bench and selftest, against the conformance suite's reference.
import { expect, test } from 'vitest';
import { operands, PERIOD, prefix, reduction, toleranceOf } from '../../dist/cli/verify/answers.js';
import { TestBuffer } from '../../dist/cli/verify/test-buffer.js';
import { connectOne } from '../api/local.js';
import {
  CLASSES,
  DTYPES,
  floatAt,
  opsOf,
  reduce as fold,
  tabulate,
} from '../conformance/reference.js';
import { bytesOf } from '../conformance/values.js';
import { compare } from '../conformance/verify.js';

test.each(DTYPES)('%s has one answer in any order, for few ranks and for many', (dtype) => {
  const elementsOf = (bytes: Buffer) => new CLASSES[dtype](new Uint8Array(bytes).buffer);
  for (const size of [1, 3, 40]) {
    for (const op of opsOf(dtype)) {
      const inputs = Array.from({ length: size }, (_, rank) =>
        elementsOf(operands(dtype, op, rank, size)),
      );
      const values = elementsOf(reduction(dtype, op, size));
      const where = `${op} of ${size}`;
      compare(where, fold(dtype, op, inputs), { dtype, values });
      // Pairwise and backwards, so that 16-bit floats round at each step, as a card's may.
      if (op !== 'avg') {
        const stepwise = inputs.reduceRight((total, input) => fold(dtype, op, [total, input]));
        compare(`${where}, backwards`, stepwise, { dtype, values });
        for (const last of new Set([0, size >> 1, size - 1])) {
          const scanned = { dtype, values: elementsOf(prefix(dtype, op, last, size)) };
          compare(`${where}, up to ${last}`, fold(dtype, op, inputs.slice(0, last + 1)), scanned);
        }
      }
      expect(new Set<unknown>(values).size, `${where} varies`).toBeGreaterThan(PERIOD / 100);
    }
  }
});

test.each(['bfloat16', 'float16', 'float32', 'float64'] as const)(
  'a %s average may be scaled before it is summed, but not by the wrong size',
  async (dtype) => {
    const buffer = new TestBuffer(await connectOne(), dtype, PERIOD, 'ordinary');
    async function wrongIn(size: number, divisor: number): Promise<number> {
      const scale = floatAt(
        dtype,
        tabulate(dtype, 1, () => 1 / divisor),
        0,
      );
      const terms = Array.from({ length: size }, (_, rank) => {
        const input = new CLASSES[dtype](new Uint8Array(operands(dtype, 'avg', rank, size)).buffer);
        return tabulate(dtype, PERIOD, (index) => floatAt(dtype, input, index) * scale);
      });
      await buffer.fill(bytesOf(terms.reduce((a, b) => fold(dtype, 'sum', [a, b]))), PERIOD);
      const answer = { pattern: reduction(dtype, 'avg', size), first: 0, count: PERIOD };
      return buffer.countWrong([answer], toleranceOf('avg', size));
    }
    for (const size of [3, 4, 7, 112]) expect(await wrongIn(size, size), `of ${size}`).toBe(0);
    expect(await wrongIn(3, 4)).toBe(PERIOD);
  },
);
