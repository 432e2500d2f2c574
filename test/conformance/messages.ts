import fc from 'fast-check';
import type { DType } from 'node-collectives';
import { expect, test } from 'vitest';
import { anyCount, anyDtype, anyLocation, anySeed, forAll } from './arbitraries.js';
import { stepOf } from './model.js';
import type { Part } from './suite.js';
import { noise } from './values.js';
import { verify, type Location, type Prediction, type Subject } from './verify.js';

interface Message {
  from: number;
  to: number;
  dtype: DType;
  count: number;
  seed: number;
  sent: Location;
  received: Location;
}

function anyMessage(subject: Subject, given: Partial<Message> = {}): fc.Arbitrary<Message> {
  const rank = fc.nat(subject.size - 1);
  const location = anyLocation(subject);
  const contents = { dtype: anyDtype, count: anyCount(subject), seed: anySeed };
  return fc
    .record({ from: rank, to: rank, ...contents, sent: location, received: location })
    .map((chosen) => ({ ...chosen, ...given }));
}

/** Each rank issues its sends and receives in the order of the list. */
function exchange(subject: Subject, messages: Message[], sync = false): Promise<void> {
  const byRank = subject.ranks.map((): Prediction[] => []);
  for (const { from, to, dtype, count, seed, sent, received } of messages) {
    const payload = { dtype, values: noise(dtype, count, seed) };
    const stale = { dtype, values: noise(dtype, count, ~seed) };
    byRank[from]!.push({
      step: stepOf('send', sync, { options: { to }, arrays: { data: { ...payload, ...sent } } }),
      returned: 'nothing',
      written: {},
    });
    byRank[to]!.push({
      step: stepOf('recv', sync, {
        options: { from },
        arrays: { data: { ...stale, ...received } },
      }),
      returned: 'data',
      written: { data: payload },
    });
  }
  return verify(subject, byRank);
}

export const messages: Part = ({ subject, job, runs, longBytes }) => {
  const { size } = subject;
  const alone = size === 1;

  test.each([0, 1, 3, 259, longBytes + 1])('one batch passes %i bytes round a ring', (count) => {
    const ring = job.ranks.map((_, from) =>
      anyMessage(subject, { from, to: (from + 1) % size, dtype: 'uint8', count }),
    );
    return forAll(fc.tuple(...ring), { runs }, (all: Message[]) => exchange(subject, all));
  });

  test('messages of a batch match first in, first out for each pair', () => {
    const batch = fc.array(anyMessage(subject), { minLength: 2 * size, maxLength: 5 * size });
    return forAll(batch, { runs: 4 * runs }, (all) => exchange(subject, all));
  });

  test('several messages to one peer share a batch', () => {
    const message = anyMessage(subject, { from: 0, to: size - 1 });
    const batch = fc.array(message, { minLength: 3, maxLength: 6 });
    return forAll(batch, { runs }, (all) => exchange(subject, all));
  });

  test.skipIf(alone)('sendSync meets recvSync', () => {
    const apart = anyMessage(subject).filter(({ from, to }) => from !== to);
    const sequence = fc.array(apart, { minLength: size, maxLength: 2 * size });
    return forAll(sequence, { runs }, (all) => exchange(subject, all, true));
  });

  test.skipIf(alone)("one rank's batch meets another's calls one at a time", async () => {
    const [first, second] = await job.run(async ({ communicator, rank }) => {
      const arrays = [1, 2, 3].map((length) => new Int32Array(length).fill(10 * rank + length));
      const [a, b, c] = arrays as [Int32Array, Int32Array, Int32Array];
      if (rank === 0) {
        const [to, from] = [1, 1];
        await Promise.all([
          communicator.send(a, { to }),
          communicator.send(b, { to }),
          communicator.recv(c, { from }),
        ]);
      } else if (rank === 1) {
        await communicator.send(c, { to: 0 });
        await communicator.recv(a, { from: 0 });
        communicator.recvSync(b, { from: 0 });
      }
      return arrays.flatMap((array) => [...array]);
    });
    expect(first).toEqual([1, 2, 2, 13, 13, 13]);
    expect(second).toEqual(first);
  });

  test.skipIf(alone).each([0, 1])('a send of %i elements waits for its receive', async (length) => {
    const [settled, posted] = await job.run(async ({ communicator, rank, sleep }, length) => {
      if (rank === 0) await communicator.send(new Float32Array(length), { to: 1 });
      if (rank === 1) await sleep(30);
      const time = process.hrtime.bigint();
      if (rank === 1) await communicator.recv(new Float32Array(length), { from: 0 });
      return time;
    }, length);
    expect(settled).toBeGreaterThanOrEqual(posted!);
  });
};
