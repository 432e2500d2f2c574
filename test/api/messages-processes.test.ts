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

test('a stopped sender holds up no other, and its message comes whole later', async () => {
  const job = await startJob(3, on('cpu'));
  const [receiver, slow, fast] = job.ranks as [Rank, Rank, Rank];
  // The receiver is stopped first, so that it sees the offer only once the sender cannot answer.
  await stop(receiver);
  await slow.run(
    ({ communicator }) => void communicator.sendObject(new Uint8Array(2 ** 24), { to: 0 }),
  );
  await stop(slow);
  receiver.kill('SIGCONT');
  const receive = () =>
    receiver.run(
      async ({ communicator }) => (await communicator.recvObject<string>()).value.length,
    );
  const first = receive();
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

test('a lone rank with nothing else to do is told that no message can come', async () => {
  const job = await startJob(1);
  await job.run(({ communicator }) => {
    communicator.recvObject().catch(({ code }) => console.error(code));
  });
  await job.finish();
  expect(job.stderr).toContain('ERR_PEER_LOST');
});
