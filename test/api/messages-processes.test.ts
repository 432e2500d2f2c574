// sendObject and recvObject, when ranks exit, die, stop or block.
import { expect, test } from 'vitest';
import { DETECTION_MS, expectBlame, on, rankOf, stop, timeOf } from '../faults/support.js';
import { startJob, type Rank } from '../support/job.js';

test('a send settles while the receiver is stuck in a Sync collective', async () => {
  const job = await startJob(2, on('cpu'));
  const results = await job.run(async ({ communicator, rank }) => {
    if (rank === 1) await communicator.sendObject(new Uint8Array(2 ** 22), { to: 0 });
    communicator.barrierSync();
    return rank === 0 ? communicator.recvObjectSync<Uint8Array>().value.length : undefined;
  });
  expect(results[0]).toBe(2 ** 22);
});

test.each([
  ['exits', 'exited or closed'],
  ['is killed', 'its process died'],
])('what is held outlives a sender that %s', async (how, cause) => {
  const job = await startJob(2, on('gloo'));
  const [receiver, sender] = job.ranks as [Rank, Rank];
  const other = receiver.run(({ communicator, failureOf }) =>
    failureOf(communicator.recvObject({ tag: 'never' })),
  );
  await sender.run(({ communicator }) => communicator.sendObject('last words', { to: 0 }));
  if (how === 'exits') sender.disconnect();
  else sender.kill();
  expectBlame([await other], 'ERR_PEER_LOST', [1]);
  const [message, after] = await receiver.run(
    async ({ communicator, failureOf }) =>
      [await communicator.recvObject(), await failureOf(communicator.recvObject())] as const,
  );
  expect(message.value).toBe('last words');
  expect(after.message).toContain(cause);
});

test('a stopped sender holds up no other at a full rank, and its message comes later', async () => {
  const job = await startJob(3, on('cpu'));
  const [receiver, slow, fast] = job.ranks as [Rank, Rank, Rank];
  await receiver.run(async ({ communicator }) => {
    const quarter = new Uint8Array(2 ** 26 - 100);
    for (let count = 0; count < 4; count++)
      await communicator.sendObject(quarter, { to: 0, tag: 'bulk' });
  });
  // The receiver is stopped first, so that it sees the offer only once the sender cannot answer.
  await stop(receiver);
  await slow.run(
    ({ communicator }) => void communicator.sendObject(new Uint8Array(2 ** 24), { to: 0 }),
  );
  await stop(slow);
  receiver.kill('SIGCONT');
  const receive = () =>
    receiver.run(
      async ({ communicator }) => (await communicator.recvObject<string>({ tag: '' })).value.length,
    );
  const first = receive();
  // This lets the receive ask for the stopped sender's message before the other one comes.
  await receiver.run(({ communicator, failureOf }) =>
    failureOf(communicator.recvObject({ from: 1, timeout: 50 })),
  );
  await fast.run(({ communicator }) => communicator.sendObject('ab', { to: 0 }));
  expect(await first).toBe(2);
  slow.kill('SIGCONT');
  expect(await receive()).toBe(2 ** 24);
});

test.each(['cpu', 'gloo'] as const)(
  'on %s, a backlog of messages delays no abort',
  async (backend) => {
    const job = await startJob(2, on(backend));
    await stop(rankOf(job, 0));
    await rankOf(job, 1).run(({ communicator }) => {
      for (let count = 0; count < 2000; count++)
        communicator
          .sendObject(new Uint8Array(count % 500 ? 60_000 : 2 ** 24), { to: 0 })
          .catch(() => {});
      communicator.abort('behind the messages');
    });
    // A notice that had to wait behind them would go with the process, which would then look dead.
    rankOf(job, 1).disconnect();
    await rankOf(job, 1).exited;
    rankOf(job, 0).kill('SIGCONT');
    const failure = rankOf(job, 0).run(({ communicator, failureOf }) =>
      failureOf(communicator.recvObject({ tag: 'never' })),
    );
    expect(await timeOf(failure)).toBeLessThan(DETECTION_MS);
    expectBlame([await failure], 'ERR_ABORTED', [1]);
  },
);

test('top-level messages may be made before the job has joined', async () => {
  const job = await startJob(2, { join: false });
  const results = await job.run(async ({ api, rank, failureOf }) => {
    const value = { rank };
    const aborted = failureOf(api.recvObject({ signal: AbortSignal.abort() }));
    const calls = Promise.all([
      api.recvObject<typeof value>(),
      api.sendObject(value, { to: 1 - rank }),
    ]);
    value.rank = -1;
    return [(await aborted).code, (await calls)[0].value.rank];
  });
  expect(results).toEqual([
    ['ERR_ABORTED', 1],
    ['ERR_ABORTED', 0],
  ]);
});

test("a top-level receive's signal ends it before the job has joined", async () => {
  const job = await startJob(2, { join: false });
  const aborted = await rankOf(job, 0).run(({ api, failureOf }) => {
    const controller = new AbortController();
    const receive = api.recvObject({ signal: controller.signal });
    controller.abort('enough');
    return failureOf(receive);
  });
  expect(aborted.code).toBe('ERR_ABORTED');
  expect(await job.run(({ api }) => api.allreduce(1))).toEqual([2, 2]);
});

test('a lone rank is told that no message can come, but only once it is idle', async () => {
  const job = await startJob(1);
  await job.run(({ communicator }) => {
    const serve = async () => {
      // Receives that have settled, but are not yet delivered, must not make this one give up.
      void communicator.recvObject({ tag: 'reply' }).then(({ value }) => console.error(value));
      const early = communicator.recvObject({ tag: '' });
      await new Promise((resolve) => setTimeout(resolve, 20));
      communicator.sendObjectSync('first', { to: 0 });
      await early;
      await communicator.sendObject('served', { to: 0 });
      await new Promise((resolve) => setTimeout(resolve, 20));
      const { value } = await communicator.recvObject({ tag: '' });
      await communicator.sendObject(value, { to: 0, tag: 'reply' });
      await communicator.recvObject().catch(({ code }) => console.error(code));
    };
    process.once('beforeExit', () => void serve());
  });
  await job.finish();
  expect(job.stderr).toContain('served\nERR_PEER_LOST');
});
