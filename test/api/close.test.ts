import type { Communicator } from 'node-collectives';
import { describe, expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { connectOne, connectPair, failure, isPending } from './local.js';

const splitAll = (ranks: Communicator[]) => Promise.all(ranks.map((it) => it.split({ color: 0 })));
const sumOfOnes = (ranks: Communicator[]) => Promise.all(ranks.map((it) => it.allreduce(1)));
const closeAll = (ranks: Communicator[]) => Promise.all(ranks.map((it) => it.close()));

describe.each(['cpu', 'mock'] as const)('on %s', (backend) => {
  test('close waits for pending calls, and refuses new ones meanwhile', async () => {
    const [first, second] = await connectPair({ backend });
    const pending = [
      first.allreduce(1),
      first.allgatherObject('a'),
      first.send(Int8Array.of(7), { to: 1 }),
    ];
    const closing = first.close();
    await expect(first.allreduce(1)).rejects.toEqual(failure('ERR_CLOSED'));
    expect(await isPending(closing)).toBe(true);
    expect(await isPending(first.close())).toBe(true);

    expect(await second.allreduce(2)).toBe(3);
    expect(await second.allgatherObject('b')).toEqual(['a', 'b']);
    expect(await second.recv(new Int8Array(1), { from: 0 })).toEqual(Int8Array.of(7));
    await closing;
    expect(await Promise.all(pending)).toEqual([3, ['a', 'b'], undefined]);
  });

  test('every call after close is refused, and the properties stay readable', async () => {
    const communicator = await connectOne({ backend });
    await communicator.close();
    const data = new Float32Array(1);
    const calls = {
      allreduce: [data],
      reduce: [data],
      broadcast: [data],
      allgather: [data],
      gather: [data],
      scatter: [data, { source: new Float32Array(1) }],
      reduceScatter: [data],
      alltoall: [data],
      barrier: [],
      send: [data, { to: 0 }],
      recv: [data, { from: 0 }],
      broadcastObject: [1],
      allgatherObject: [1],
    };
    const call = (name: string, args: unknown[]) =>
      Reflect.apply(Reflect.get(communicator, name), communicator, args);
    for (const [name, args] of Object.entries(calls)) {
      await expect(call(name, args), name).rejects.toEqual(failure('ERR_CLOSED'));
      expect(() => call(`${name}Sync`, args), name).toThrow(failure('ERR_CLOSED'));
    }
    await expect(communicator.split({ color: 0 })).rejects.toEqual(failure('ERR_CLOSED'));
    expect(communicator).toMatchObject({ rank: 0, size: 1, backend });
  });

  test('close is local, and a peer that needs the rank is told', async () => {
    const [first, second] = await connectPair({ backend });
    await first[Symbol.asyncDispose]();
    await expect(first.barrier()).rejects.toEqual(failure('ERR_CLOSED'));
    await expect(second.barrier()).rejects.toMatchObject({ code: 'ERR_PEER_LOST', ranks: [0] });
    await second.close();
  });

  test.each(['close', 'abort'] as const)('%s reaches neither parent nor child', async (end) => {
    const parents = await connectPair({ backend });
    const middles = await splitAll(parents);
    const children = await splitAll(middles);
    await Promise.all(middles.map((middle) => middle[end]()));
    expect([await sumOfOnes(parents), await sumOfOnes(children)]).toEqual(Array(2).fill([2, 2]));
    await closeAll([...middles, ...children]);
  });

  test('abort fails pending and later calls on every rank, with its reason', async () => {
    const [first, second] = await connectPair({ backend });
    const pending = first.allreduce(1);
    expect(second.abort('the loss is NaN')).toBeUndefined();
    const aborted = { code: 'ERR_ABORTED', ranks: [1], message: expect.stringContaining('is NaN') };
    await expect(pending).rejects.toMatchObject(aborted);
    for (const rank of [first, second]) await expect(rank.barrier()).rejects.toMatchObject(aborted);
  });

  test('a program that never closes ends cleanly', async () => {
    const job = await startJob(2, { options: { backend } });
    await job.run(async ({ communicator, state }) => {
      const group = await communicator.split({ color: 0 });
      state.kept = [group, communicator.device?.alloc('int8', 1)];
      await group.allreduce(group.alloc('float32', 100_000));
    });
    expect(await job.finish()).toEqual(Array(2).fill({ status: 0, signal: null }));
    expect(job.stderr).toBe('');
  });
});
