import fc from 'fast-check';
import type { Communicator } from 'node-collectives';
import { expect, test } from 'vitest';
import { anyCase, forAll } from './arbitraries.js';
import { verifyCases, type Case } from './model.js';
import type { Part } from './suite.js';
import type { Subject } from './verify.js';

const COLLECTIVES = ['allreduce', 'reduceScatter', 'allgather', 'alltoall', 'broadcast'] as const;

export const groups: Part = ({ subject, job }) => {
  const everyone = [...Array(subject.size).keys()];

  /** Splits `parent` into communicators kept under `group`; `members` lists each in its order. */
  async function split(parent: Subject, group: string, members: number[][]): Promise<Subject[]> {
    const joins = parent.ranks.map(async (process, parentRank) => {
      const color = members.findIndex((ranks) => ranks.includes(parentRank));
      const rank = members[color]!.indexOf(parentRank);
      const place = await process.run(
        async ({ communicator, state }, { from, group, color, key }) => {
          const parent = from ? (state[from] as Communicator) : communicator;
          const { rank, size, backend } = (state[group] = await parent.split({ color, key }));
          return { rank, size, inherited: backend === parent.backend };
        },
        { from: parent.group, group, color: 7 * color, key: 10 * rank - 20 },
      );
      expect(place).toEqual({ rank, size: members[color]!.length, inherited: true });
    });
    await Promise.all(joins);
    return members
      .filter((ranks) => ranks.length > 0)
      .map((ranks) => ranks.map((rank) => parent.ranks[rank]!))
      .map((ranks) => ({ ...subject, group, ranks, size: ranks.length }));
  }

  async function exercise(group: Subject): Promise<void> {
    for (const collective of COLLECTIVES) {
      const call = anyCase(group, { collective, dtype: 'float32' });
      await forAll(call, { runs: 1, label: collective }, (one: Case) => verifyCases(group, one));
    }
    const counts = group.ranks.map((_, rank) => 3 + 70 * rank);
    const uneven = fc.tuple(
      anyCase(group, { collective: 'allgather', counts }),
      anyCase(group, { collective: 'alltoallv', sent: counts.map(() => counts) }),
    );
    await forAll(uneven, { runs: 1 }, (cases: Case[]) => verifyCases(group, ...cases));
  }

  const closeGroups = (...names: string[]) =>
    job.run(async ({ state }, names) => {
      for (const name of names) await (state[name] as Communicator).close();
    }, names);

  test('split groups by color, orders by key, and nests', async () => {
    const byParity = [0, 1].map((parity) => everyone.filter((rank) => rank % 2 === parity));
    const parts = await split(subject, 'part', [byParity[0]!.toReversed(), byParity[1]!]);
    await Promise.all(
      parts.map(async (part) => {
        await exercise(part);
        const [first, ...rest] = part.ranks.keys();
        await Promise.all((await split(part, 'inner', [rest, [first!]])).map(exercise));
      }),
    );
    await closeGroups('inner', 'part');
    await exercise(subject);
  });

  test('the key defaults to the rank, which also breaks ties', async () => {
    const orders = await job.run(async ({ communicator, rank }) => {
      const orders = [];
      for (const key of [undefined, 5]) {
        const group = await communicator.split({ color: 0, key });
        orders.push(await group.allgatherObject(rank));
        await group.close();
      }
      return orders;
    });
    for (const order of orders) expect(order).toEqual([everyone, everyone]);
  });

  test('a rank without a color gets no communicator', async () => {
    const members = await job.run(async ({ communicator, rank }) => {
      const group = await communicator.split({ color: rank === 0 ? undefined : 3 });
      const members = await group?.allgatherObject(rank);
      await group?.close();
      return members;
    });
    expect(members).toEqual(everyone.map((rank) => (rank === 0 ? undefined : everyone.slice(1))));
  });

  test('three kinds of group run at once, and each split takes one place in the order', async () => {
    const sums = await job.run(async ({ communicator, rank }) => {
      const splits = [1, 2, 4].map((axis) => communicator.split({ color: rank & ~axis }));
      const total = communicator.allreduce(rank);
      const groups = await Promise.all(splits);
      const sums = await Promise.all([total, ...groups.map((group) => group.allreduce(rank))]);
      for (const group of groups) await group.close();
      return sums;
    });
    const sumOver = (rank: number, axes: number) =>
      everyone.filter((peer) => (peer & ~axes) === (rank & ~axes)).reduce((a, b) => a + b);
    expect(sums).toEqual(everyone.map((rank) => [~0, 1, 2, 4].map((axes) => sumOver(rank, axes))));
  });
};
