// Sends and receives do not wait for JavaScript, and starting early does not end their batch.
import { describe, expect, test } from 'vitest';
import { startJob, useJob } from '../support/job.js';
import { BACKENDS, on } from './support.js';

describe.each(BACKENDS)('on %s', (backend) => {
  const job = useJob(2, on(backend));

  test('a send arrives while its sender computes', async () => {
    const received = await job.run(async ({ communicator, rank, require }, file) => {
      const { existsSync, writeFileSync } = require('node:fs');
      const data = Float32Array.of(rank === 0 ? 7 : 0);
      if (rank === 1) {
        await communicator.recv(data, { from: 0 });
        writeFileSync(file, '');
      } else {
        const sent = communicator.send(data, { to: 1 });
        while (!existsSync(file));
        await sent;
      }
      return data[0];
    }, `${job.folder}/received`);
    expect(received).toEqual([7, 7]);
  });

  test('a batch goes on across computing and a Sync call on another communicator', async () => {
    const received = await job.run(async ({ communicator, rank }) => {
      const other = await communicator.split({ color: 0 });
      const [early, late] = [new Int32Array(1), new Int32Array(1)];
      const calls = [];
      if (rank === 0) calls.push(communicator.send(Int32Array.of(5), { to: 1 }));
      else communicator.recvSync(early, { from: 0 });
      other.barrierSync();
      calls.push(communicator.send(Int32Array.of(rank + 1), { to: 1 - rank }));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
      other.barrierSync();
      await Promise.all([...calls, communicator.recv(late, { from: 1 - rank })]);
      await other.close();
      return [...early, ...late];
    });
    expect(received).toEqual([
      [0, 2],
      [5, 1],
    ]);
  });

  // The rest needs a card.
  if (backend === 'cpu' || backend === 'gloo') return;

  test('a batch goes on across copies of its arrays', async () => {
    const received = await job.run(async ({ communicator, rank }) => {
      const [a, b, c] = [1, 1, 1].map((length) => communicator.device!.alloc('int32', length));
      const [to, from] = [{ to: 1 - rank }, { from: 1 - rank }];
      const results = await Promise.all([
        a!.write(Int32Array.of(rank + 1)),
        communicator.send(a!, to),
        a!.write(Int32Array.of(rank + 10)),
        communicator.send(a!, to),
        communicator.recv(b!, from),
        b!.read(),
        communicator.recv(b!, from),
        b!.read(),
        communicator.send(b!, to),
        communicator.recv(c!, from),
        c!.read(),
      ]);
      return results.flatMap((it) => (it instanceof Int32Array ? [...it] : []));
    });
    expect(received).toEqual([
      [2, 11, 10],
      [1, 10, 11],
    ]);
  });
});

describe.each(['cpu', 'mock'] as const)('with a timeout on %s', (backend) => {
  test('the time before a batch closes does not count', async () => {
    const job = await startJob(2, on(backend, { timeout: 1500 }));
    const received = await job.run(async ({ communicator, rank }) => {
      const sent = communicator.send(Int32Array.of(rank), { to: 1 - rank });
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
      const [data] = await Promise.all([
        communicator.recv(new Int32Array(1), { from: 1 - rank }),
        sent,
      ]);
      return data[0];
    });
    expect(received).toEqual([1, 0]);
  });

  test("a deadlock is called one, with each rank's call and what is queued behind it", async () => {
    const job = await startJob(2, on(backend, { timeout: 1000 }));
    const failures = await job.run(async ({ communicator, rank, failureOf }) => {
      const sent = failureOf(communicator.send(new Int32Array(3), { to: 1 - rank }));
      await undefined;
      await failureOf(communicator.recv(new Int32Array(3), { from: 1 - rank }));
      return sent;
    });
    for (const { code, message } of failures) {
      expect(code).toBe('ERR_TIMEOUT');
      expect(message).toContain('deadlocked');
      expect(message).toContain(
        'rank 0 is waiting in send(int32[3], to 1), with recv(int32[3], from 1) queued behind it',
      );
      expect(message).toContain(
        'rank 1 is waiting in send(int32[3], to 0), with recv(int32[3], from 0) queued behind it',
      );
    }
  });

  test('a rank that computes inside an open batch is late, not deadlocked', async () => {
    const job = await startJob(2, on(backend, { timeout: 1000 }));
    const [failure] = await job.run(async ({ communicator, rank, failureOf, require }, file) => {
      const { existsSync, writeFileSync } = require('node:fs');
      const sent = failureOf(communicator.send(new Int32Array(3), { to: 1 - rank }));
      if (rank === 1) while (!existsSync(file));
      await sent;
      writeFileSync(file, '');
      return sent;
    }, `${job.folder}/failed`);
    expect(failure).toMatchObject({ code: 'ERR_TIMEOUT', ranks: [1] });
    expect(failure!.message).toContain('rank 1 never reached it (last collective');
  });
});
