import { describe, expect, test } from 'vitest';
import type { Failure } from '../support/job.js';
import { BAD_CALLS } from './bad-calls.mjs';
import type { Part } from './suite.js';

const ATTEMPT = { module: new URL('bad-calls.mjs', import.meta.url), name: 'attempt' };

interface BadCall {
  says: RegExp;
  needs?: 'peers' | 'cards';
  /** A send or receive, which takes no turn among the collectives. */
  message?: boolean;
}

export const refusals: Part = ({ subject: { size, memories, checked }, job }) => {
  const everyone = [...Array(size).keys()];
  const has = { peers: size > 1, cards: memories.includes('card') };
  const calls = Object.entries<BadCall>(BAD_CALLS as Record<string, BadCall>)
    .map(([title, call], index) => ({ title, index, ...call }))
    .filter(({ needs }) => !needs || has[needs]);

  // With `check: false` a refused call fails the communicator, which the rest of the suite needs.
  describe.skipIf(!checked)('refuses, writes nothing, and stays in step', () => {
    test.each(calls)('$title', async ({ title, index, says, message }) => {
      const groups = message || size === 1 ? [everyone] : [everyone, [index % size]];
      for (const culprits of groups) {
        for (const sync of [false, true]) {
          const seen = await job.run(ATTEMPT, { title, culprits, sync });
          const expected = everyone.map((rank) => ({
            failure: culprits.includes(rank)
              ? { code: 'ERR_INVALID_ARGUMENT', message: expect.stringMatching(says) }
              : { code: 'ERR_MISMATCH', ranks: culprits },
            next: (size * (size + 1)) / 2,
          }));
          expect(seen).toMatchObject(expected);
        }
      }
    });

    test('an alltoallv whose out is too short for what arrives', async () => {
      const culprit = size - 1;
      const seen = await job.run(async ({ communicator, rank, size, failureOf }, culprit) => {
        const [data, counts] = [new Int16Array(100 * size).fill(1), Array(size).fill(100)];
        const out = new Int16Array(rank === culprit ? data.length - 1 : data.length);
        const failures = [
          await failureOf(communicator.alltoallv(data, { counts, out })),
          await failureOf(() => communicator.alltoallvSync(data, { counts, out })),
        ];
        const next = await communicator.alltoallv(data, { counts });
        return { failures, written: out.some(Boolean), next: next.data.length };
      }, culprit);
      const message = expect.stringContaining(`out must hold the ${100 * size} elements`);
      const refused = { code: 'ERR_INVALID_ARGUMENT', message };
      const told = { code: 'ERR_MISMATCH', ranks: [culprit], message };
      expect(seen).toMatchObject(
        everyone.map((rank) => ({
          failures: Array(2).fill(rank === culprit ? refused : told),
          written: false,
          next: 100 * size,
        })),
      );
    });

    test('an object past 64 MiB', async () => {
      const seen = await job.run(async ({ communicator, rank, failureOf }) => {
        const value = new Uint8Array(rank === 0 ? 2 ** 26 + 1 : 1);
        const failure = await failureOf(communicator.broadcastObject(value));
        return { failure, next: await communicator.broadcastObject(rank) };
      });
      const refused = { code: 'ERR_INVALID_ARGUMENT', message: expect.stringContaining('64 MiB') };
      const told = { code: 'ERR_MISMATCH', ranks: [0] };
      expect(seen).toMatchObject(
        everyone.map((rank) => ({ failure: rank === 0 ? refused : told, next: 0 })),
      );
    });

    test.each([
      { what: 'length', length: 22, integers: false, says: [/\b11\b/, /\b22\b/] },
      { what: 'dtype', length: 11, integers: true, says: [/float32/, /\bint32/] },
    ])('a send and a receive that disagree on the $what', async ({ says, ...receiver }) => {
      const seen = await job.run(async ({ communicator, rank, size, failureOf }, receiver) => {
        const received = new (receiver.integers ? Int32Array : Float32Array)(receiver.length);
        const calls: Promise<Failure>[] = [];
        const sent = new Float32Array(11).fill(1);
        if (rank === 0) calls.push(failureOf(communicator.send(sent, { to: size - 1 })));
        if (rank === size - 1) calls.push(failureOf(communicator.recv(received, { from: 0 })));
        const failures = await Promise.all(calls);
        return { failures, written: received.some(Boolean), next: await communicator.allreduce(1) };
      }, receiver);

      expect(seen).toMatchObject(everyone.map(() => ({ written: false, next: size })));
      const failures = seen.flatMap(({ failures }) => failures);
      expect(failures).toMatchObject([{ code: 'ERR_MISMATCH' }, { code: 'ERR_MISMATCH' }]);
      for (const { message } of failures) for (const part of says) expect(message).toMatch(part);
    });
  });
};
