// The known answers of bench and selftest, against the conformance suite's reference.
import { expect, test } from 'vitest';
import { operands, PERIOD, reduction } from '../../dist/cli/trial/answers.js';
import { CLASSES, DTYPES, fold, opsOf } from '../conformance/reference.js';
import { compare } from '../conformance/verify.js';

test.each(DTYPES)('%s has one answer in any order, for few ranks and for many', (dtype) => {
  const elementsOf = (bytes: Buffer) => new CLASSES[dtype](new Uint8Array(bytes).buffer);
  for (const size of [1, 3, 112]) {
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
      }
      expect(new Set<unknown>(values).size, `${where} varies`).toBeGreaterThan(PERIOD / 100);
    }
  }
});
