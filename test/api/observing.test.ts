// stats(), the diagnostics channel, and the last calls in a timeout's message.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMockWorld } from 'node-collectives/mock';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectOne, connectPair, failure } from './local.js';

describe.each(['cpu', 'mock'] as const)('stats on %s', (backend) => {
  test('counts every call, and the data of those that succeed', async () => {
    const ranks = await connectPair({ backend });
    expect(ranks[0].stats()).toEqual({ calls: 0, bytes: 0, waitMs: 0, pending: 0 });
    await Promise.all(
      ranks.map(async (it) => {
        const peer = 1 - it.rank;
        await it.allreduce(new Float32Array(10));
        await it.allreduce([new Int8Array(3), new Int16Array(1)]);
        await it.reduceScatter(new Int32Array(4));
        await it.allgather(new Int8Array(it.rank + 1), { counts: [1, 2] });
        await it.alltoallv(new Int8Array(7), { counts: [3, 4] });
        await Promise.all([
          it.send(new Int8Array(100), { to: peer }),
          it.recv(new Int8Array(100), { from: peer }),
        ]);
        await expect(it.allreduce(new Int8Array(it.rank + 1))).rejects.toEqual(
          failure('ERR_MISMATCH'),
        );
      }),
    );
    for (const it of ranks) {
      const bytes = 40 + 5 + 16 + (it.rank + 1) + 7 + 200;
      expect(it.stats()).toMatchObject({ calls: 8, bytes, pending: 0 });
    }
    const before = ranks[0].stats();
    await ranks[0].close();
    expect(ranks[0].stats()).toEqual(before);
  });

  test.each(['barrier', 'recv'])('the rank that is late for a %s waits least', async (call) => {
    const [early, late] = await connectPair({ backend });
    const data = new Int8Array(1);
    const waiting = call === 'recv' ? early.recv(data, { from: 1 }) : early.barrier();
    await sleep(400);
    expect(early.stats()).toMatchObject({ calls: 0, pending: 1 });
    await Promise.all([
      waiting,
      call === 'recv' ? late.send(data.slice(), { to: 0 }) : late.barrier(),
    ]);
    expect(early.stats().waitMs - late.stats().waitMs).toBeGreaterThan(100);
  });
});

test('stats counts messages too', async () => {
  const [a, b] = await connectPair();
  const receive = a.recvObject();
  expect(a.stats().pending).toBe(1);
  await Promise.all([receive, b.sendObject(new Uint8Array(1000), { to: 0 })]);
  for (const { calls, bytes, pending } of [a.stats(), b.stats()])
    expect([calls, Math.round(bytes / 100), pending]).toEqual([1, 10, 0]);
});

test("a timeout lists the late rank's last calls", async () => {
  const [a, b] = await connectPair();
  for (let step = 0; step < 100; step++)
    await Promise.all([a, b].map((it) => it.allreduce(1, { name: `step ${step}` })));
  await Promise.all([a, b].map((it) => it.barrier({ name: 'é'.repeat(100) })));
  await Promise.all([a.recv(new Int8Array(2), { from: 1 }), b.send(new Int8Array(2), { to: 0 })]);
  const calls = [
    ...[98, 99].map((step) => `allreduce(float64[1], op sum, name "step ${step}")`),
    `barrier(name "${'é'.repeat(30)}...")`,
    'send(int8[2], to 0)',
  ];
  await expect(a.barrier({ timeout: 20 })).rejects.toEqual(
    failure('ERR_TIMEOUT', `The last calls of rank 1 were ${calls.join(', then ')}`),
  );
});

describe('the channel node-collectives:call', () => {
  function record() {
    const events: Record<string, unknown>[] = [];
    const listener = (event: unknown) => events.push(event as Record<string, unknown>);
    subscribe('node-collectives:call', listener);
    onTestFinished(() => void unsubscribe('node-collectives:call', listener));
    return events;
  }

  test('has one event for each call, of any form', async () => {
    const one = await connectOne();
    const events = record();
    const data = new Float32Array(3);
    expect(one.allreduceSync(data, { op: 'max', name: 'grads' })).toBe(data);
    expect(await one.broadcast({ a: new Int8Array(2), b: new Int8Array(5) })).toHaveProperty('b');
    await Promise.all([one.send(data, { to: 0 }), one.recv(data.slice(), { from: 0 })]);
    await one.sendObject('hello', { to: 0 });
    expect(one.recvObjectSync().value).toBe('hello');
    await (await one.split({ color: 0 })).close();

    const common = { communicator: one, durationMs: expect.any(Number) };
    expect(events).toEqual(
      [
        { operation: 'allreduce', name: 'grads', op: 'max', dtype: 'float32', count: 3 },
        { operation: 'broadcast', dtype: 'int8', count: 7 },
        { operation: 'send', dtype: 'float32', count: 3, peer: 0 },
        { operation: 'recv', dtype: 'float32', count: 3, peer: 0 },
        { operation: 'sendObject', peer: 0 },
        { operation: 'recvObject', peer: 0 },
        { operation: 'split' },
      ].map((event) => ({ ...common, ...event })),
    );
  });

  test('comes as the call settles, with its duration and its error', async () => {
    const [a] = await connectPair();
    const events = record();
    const waiting = a.barrier({ timeout: 100 }).catch((error: unknown) => error);
    expect(events).toEqual([]);
    const error = await waiting;
    expect(error).toEqual(failure('ERR_TIMEOUT'));
    expect(() => a.allreduceSync('text' as never)).toThrow(failure('ERR_INVALID_ARGUMENT'));
    expect(events.map((event) => event.error)).toEqual([error, failure('ERR_INVALID_ARGUMENT')]);
    expect(events[0]!.durationMs).toBeGreaterThan(90);
  });

  test('leaves a mock world its own record and checks', async () => {
    const world = await createMockWorld(2);
    onTestFinished(() => world.close());
    const events = record();
    await world.run((it) => it.allreduce([new Int8Array(2)]));
    expect(world.calls).toMatchObject([0, 1].map((rank) => ({ rank, count: 2 })));
    expect(events).toHaveLength(2);
    expect(() => world.ranks[0]!.barrierSync()).toThrow('would wait for ever');
  });
});
