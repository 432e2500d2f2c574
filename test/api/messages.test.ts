// sendObject and recvObject, among ranks on the test's own thread.
import type { Communicator } from 'node-collectives';
import { createMockWorld } from 'node-collectives/mock';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectAll, connectOne, connectPair, failure, invalid, isPending } from './local.js';

const MIB = 2 ** 20;
/** Four of these fit the 256 MiB that a rank holds, with less than 1 MiB to spare. */
const QUARTER = new Uint8Array(64 * MIB - 1000 * 128);

const connectThree = async () =>
  (await connectAll(3)) as [Communicator, Communicator, Communicator];

async function fill(to: number, senders: Communicator[]) {
  for (const sender of senders) await sender.sendObject(QUARTER, { to, tag: 'bulk' });
}

describe('matching', () => {
  test('a receive takes the oldest message that fits its filters', async () => {
    const [a, b, c] = await connectThree();
    await b.sendObject(1, { to: 0, tag: 'x' });
    await c.sendObject(2, { to: 0 });
    await a.sendObject(3, { to: 0, tag: 'x' });
    await c.sendObject(4, { to: 0, tag: 'x' });
    await b.sendObject(5, { to: 0, tag: 'y' });
    expect(await a.recvObject({ from: 2, tag: 'x' })).toEqual({ value: 4, from: 2, tag: 'x' });
    expect(await a.recvObject({ tag: '' })).toEqual({ value: 2, from: 2, tag: '' });
    expect(a.recvObjectSync({ from: 0 })).toEqual({ value: 3, from: 0, tag: 'x' });
    expect((await a.recvObject()).value).toBe(1);
    expect((await a.recvObject()).value).toBe(5);
  });

  test('a message goes to the oldest receive that it fits', async () => {
    const [a, b] = await connectPair();
    const receives = [a.recvObject({ tag: 'late' }), a.recvObject(), a.recvObject()];
    for (const tag of ['one', 'two', 'late']) await b.sendObject(tag, { to: 0, tag });
    expect((await Promise.all(receives)).map(({ value }) => value)).toEqual(['late', 'one', 'two']);
  });

  test.each(['before', 'after'])(
    'a short message stays behind a long one, posted %s',
    async (when) => {
      const [a, b] = await connectPair();
      const lengths = [5 * MIB, 1, 65_536, 65_500, 0, MIB, 2];
      const post = () => lengths.map(() => a.recvObject<string>());
      const early = when === 'before' ? post() : undefined;
      const sends = lengths.map((length) => b.sendObject('.'.repeat(length), { to: 0 }));
      const messages = await Promise.all(early ?? post());
      expect(messages.map(({ value }) => value.length)).toEqual(lengths);
      await Promise.all(sends);
    },
  );

  test('a message finds the last of many receives as quickly as the first', async () => {
    const [a] = await connectPair();
    const tags = Array.from({ length: 8000 }, (_, index) => String(index));
    const costOf = async (order: string[]) => {
      const receives = tags.map((tag) => a.recvObject({ tag }));
      // Processor time does not depend on what else the machine is doing.
      const before = process.cpuUsage();
      for (const tag of order) a.sendObjectSync(tag, { to: 0, tag });
      const { user, system } = process.cpuUsage(before);
      expect((await Promise.all(receives)).map(({ value }) => value)).toEqual(tags);
      return user + system;
    };
    const forwards = await costOf(tags);
    expect(await costOf([...tags].reverse())).toBeLessThan(3 * forwards);
  });

  test('tags are any strings, and differ if one code unit does', async () => {
    const [a, b] = await connectPair();
    const tags = ['\ud800', '\ud801', '\ufffd', '"', 'a\0b', 'a', 'é😀', 'x'.repeat(1024)];
    for (const tag of tags) await b.sendObject(tag, { to: 0, tag });
    for (const tag of [...tags].reverse())
      expect(await a.recvObject({ tag })).toEqual({ value: tag, from: 1, tag });
  });

  test('a communicator from split has messages and ranks of its own', async () => {
    const [a, b] = await connectPair();
    const [childA, childB] = await Promise.all([
      a.split({ color: 0, key: 1 }),
      b.split({ color: 0, key: 0 }),
    ]);
    await b.sendObject('parent', { to: 0 });
    await childB.sendObject('child', { to: 1 });
    expect(await childA.recvObject()).toMatchObject({ value: 'child', from: 0 });
    expect(await a.recvObject()).toMatchObject({ value: 'parent', from: 1 });
    await Promise.all([childA.close(), childB.close()]);
  });
});

describe('the limit on unclaimed messages', () => {
  // Filling a rank is slow, so this test goes through several things with one that is full.
  test('past it a sender waits, until there is room, a receive or a timeout', async () => {
    const [a, b] = await connectPair();
    await fill(0, [b, a, a, a]);

    // Each quarter leaves 125 KiB, less its clone's header, and each message counts at least 1 KiB.
    const sends = Array.from({ length: 500 }, () => b.sendObject(0, { to: 0, tag: 'tiny' }));
    await sends[498];
    expect(await isPending(sends[499]!)).toBe(true);
    await a.recvObject({ tag: 'tiny' });
    await sends[499];
    for (let left = 499; left > 0; left--) await a.recvObject({ tag: 'tiny' });
    await b.sendObject('kept', { to: 0, tag: 'kept' });

    const waiting = b.sendObject(new Uint8Array(MIB), { to: 0, tag: 'bulk' });
    // Once this has passed, the receiver knows of the message that waits, and others queue behind it.
    await Promise.all([a.recvObject({ tag: 'mark' }), b.sendObject(0, { to: 0, tag: 'mark' })]);
    const own = a.sendObject('own', { to: 0, tag: 'own' });
    const wanted = [b.sendObject('short', { to: 0 }), b.sendObject(new Uint8Array(MIB), { to: 0 })];
    expect(await Promise.all([waiting, own, ...wanted].map(isPending))).not.toContain(false);

    expect((await a.recvObject({ tag: '' })).value).toBe('short');
    expect((await a.recvObject({ tag: '' })).value).toHaveLength(MIB);
    expect((await a.recvObject({ from: 0, tag: 'own' })).value).toBe('own');
    await Promise.all([own, ...wanted, a.barrier(), b.barrier()]);
    expect(await isPending(waiting)).toBe(true);

    await a.recvObject();
    await waiting;

    const timedOut = failure(
      'ERR_TIMEOUT',
      /sendObject with tag "more" timed out.*rank 0.*256 MiB/,
    );
    await expect(b.sendObject(QUARTER, { to: 0, tag: 'more', timeout: 20 })).rejects.toEqual(
      timedOut,
    );
    await expect(a.recvObject({ tag: 'more' })).rejects.toEqual(timedOut);
    await expect(a.barrier()).rejects.toEqual(timedOut);
    expect((await a.recvObject({ from: 1 })).value).toBe('kept');
  });

  test('a rank that closes while full keeps no sender waiting', async () => {
    const one = await connectOne();
    await fill(0, [one, one, one, one]);
    const waiting = one.sendObject(new Uint8Array(MIB), { to: 0 });
    expect(await isPending(waiting)).toBe(true);
    await Promise.all([one.close(), waiting]);
  });
});

describe('a receive that ends early', () => {
  test('costs only that call', async () => {
    const [a, b] = await connectPair({ timeout: 30 });
    const patient = a.recvObject({ tag: 'patient' });
    const timedOut = failure('ERR_TIMEOUT', 'recvObject from rank 1 with tag "x" timed out');
    await expect(a.recvObject({ from: 1, tag: 'x', timeout: 60 })).rejects.toEqual(timedOut);
    expect(() => a.recvObjectSync({ from: 1, tag: 'x', timeout: 1 })).toThrow(timedOut);
    const controller = new AbortController();
    const aborted = a.recvObject({ signal: controller.signal });
    controller.abort(new Error('enough'));
    await expect(aborted).rejects.toEqual(failure('ERR_ABORTED', 'enough'));

    const patiently = { timeout: 20_000 };
    await b.sendObject(1, { to: 0, ...patiently });
    await expect(a.recvObject({ signal: controller.signal })).rejects.toEqual(
      failure('ERR_ABORTED'),
    );
    await b.sendObject(2, { to: 0, tag: 'patient', ...patiently });
    expect([(await a.recvObject()).value, (await patient).value]).toEqual([1, 2]);
    expect(await Promise.all([a.allreduce(1, patiently), b.allreduce(2, patiently)])).toEqual([
      3, 3,
    ]);
  });

  test('loses no message, even one that is half-way', async () => {
    const [a, b] = await connectPair();
    const indices = [...Array(40).keys()];
    const sends = indices.map((index) => b.sendObject([index, new Uint8Array(MIB)], { to: 0 }));
    const received: number[] = [];
    for (let turn = 0; received.length < indices.length; turn++) {
      const controller = new AbortController();
      const receive = a.recvObject<[number]>({ timeout: 0.05, signal: controller.signal });
      if (turn % 2) controller.abort();
      await receive.then(
        ({ value }) => received.push(value[0]),
        ({ code }) => expect(code).toMatch(/^ERR_(TIMEOUT|ABORTED)$/),
      );
    }
    expect(received).toEqual(indices);
    await Promise.all(sends);
  });

  test("a send's signal aborts the communicator, as that of any other call does", async () => {
    const [a, b] = await connectPair();
    const aborted = failure('ERR_ABORTED', 'Aborted by rank 1: stop');
    const receive = expect(a.recvObject()).rejects.toEqual(aborted);
    await expect(b.sendObject(1, { to: 0, signal: AbortSignal.abort('stop') })).rejects.toEqual(
      aborted,
    );
    await receive;
  });
});

describe('ranks that leave', () => {
  test('close rejects receives, and waits for sends', async () => {
    const [a, b] = await connectPair();
    const receive = expect(b.recvObject()).rejects.toEqual(failure('ERR_CLOSED'));
    const sends = [8 * MIB, 1].map((length) => b.sendObject(new Uint8Array(length), { to: 0 }));
    await Promise.all([b.close(), receive, ...sends]);
    expect((await a.recvObject()).value).toHaveLength(8 * MIB);
    expect((await a.recvObject()).value).toHaveLength(1);
    await expect(b.sendObject(1, { to: 0 })).rejects.toEqual(failure('ERR_CLOSED'));
    expect(() => b.recvObjectSync()).toThrow(failure('ERR_CLOSED'));
  });

  test('a receive waits as long as some rank could satisfy it', async () => {
    const [a, b, c] = await connectThree();
    const lost = (ranks: number[]) => expect.objectContaining({ code: 'ERR_PEER_LOST', ranks });
    const [first, second] = [a.recvObject(), a.recvObject()];
    await Promise.all([expect(a.recvObject({ from: 1 })).rejects.toEqual(lost([1])), b.close()]);
    await expect(a.sendObject(1, { to: 1 })).rejects.toEqual(lost([1]));
    await c.sendObject('last', { to: 0 });
    await Promise.all([expect(second).rejects.toEqual(lost([1, 2])), c.close()]);
    expect((await first).value).toBe('last');
    expect(() => a.recvObjectSync()).toThrow(lost([1, 2]));
  });

  test('a lone rank may post first, but may not block on itself', async () => {
    const one = await connectOne();
    expect(() => one.recvObjectSync()).toThrow(failure('ERR_PEER_LOST', 'would wait for ever'));
    const receive = one.recvObject();
    expect(await isPending(receive)).toBe(true);
    one.sendObjectSync('later', { to: 0 });
    expect((await receive).value).toBe('later');
  });
});

test.each<[(it: Communicator) => unknown, RegExp]>([
  [(it) => it.sendObject(1, {} as never), /to must be/],
  [(it) => it.sendObject(1, { to: 2 }), /to must be/],
  [(it) => it.sendObject(1, { to: 1, tag: 7 as never }), /tag must be a string/],
  [(it) => it.sendObject(1, { to: 1, tag: 'x'.repeat(1025) }), /at most 1024/],
  [(it) => it.sendObject(() => 1, { to: 1 }), /cannot be cloned/],
  [(it) => it.sendObject(new Uint8Array(64 * MIB + 1), { to: 1 }), /limit for an object is 64 MiB/],
  [(it) => it.recvObject({ from: -1 }), /from must be/],
  [(it) => it.recvObject({ source: 1 } as never), /no option "source".*from, tag/],
  [(it) => it.recvObject(1 as never), /options must be/],
  [(it) => it.recvObjectSync({ signal: AbortSignal.abort() } as never), /takes no signal/],
])('bad call %# is refused, and takes no turn', async (call, message) => {
  const [a, b] = await connectPair();
  await expect((async () => call(a))()).rejects.toEqual(invalid(message));
  expect(await Promise.all([a.allreduce(1), b.allreduce(2)])).toEqual([3, 3]);
});

test('a send of arrays still takes no tag', async () => {
  const one = await connectOne();
  const refused = one.send(new Int8Array(1), { to: 0, tag: 'x' } as never);
  await expect(refused).rejects.toEqual(invalid('send takes no option "tag"'));
});

test('a mock world records messages, and ends a Sync receive that nobody can satisfy', async () => {
  const world = await createMockWorld(2, { timeout: 50 });
  onTestFinished(() => world.close());
  const [a, b] = world.ranks as [Communicator, Communicator];
  expect(() => a.recvObjectSync()).toThrow(failure('ERR_TIMEOUT'));
  b.sendObjectSync('hello', { to: 0, timeout: 20_000 });
  expect(a.recvObjectSync().value).toBe('hello');
  expect(world.calls.slice(1)).toEqual([
    { rank: 1, operation: 'sendObject' },
    { rank: 0, operation: 'recvObject' },
  ]);
  const receive = a.recvObject();
  world.kill(1);
  await expect(receive).rejects.toEqual(failure('ERR_PEER_LOST', 'rank 1'));
});
