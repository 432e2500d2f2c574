// Where Gaudi's libraries differ from what a reader of NCCL would expect.
import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { onStandIn } from './stand-in.js';

test('a link that is down fails no call, since the card may use another', async () => {
  const job = await startJob(2, onStandIn('hccl', { variant: 'port-down' }));
  const sums = await job.run(async ({ communicator }) => {
    return (await communicator.allreduce(new Float32Array(100).fill(2)))[99];
  });
  expect(sums).toEqual([4, 4]);
  expect(await job.finish(), job.stderr).toEqual(Array(2).fill({ status: 0, signal: null }));
  expect(job.stderr.match(/CollectiveWarning: .*hl-smi -n link/g)).toHaveLength(2);
});

test('a link that is down is named when a call times out', async () => {
  const options = { timeout: 1000, joinTimeout: 40_000, check: false };
  const job = await startJob(2, onStandIn('hccl', { variant: 'port-down' }, options));
  await job.run(({ communicator }) => communicator.allreduce(1));
  const failure = await job.ranks[0]!.run(({ communicator, failureOf }) =>
    failureOf(communicator.allreduce(1)),
  );
  expect(failure).toMatchObject({ code: 'ERR_TIMEOUT', message: expect.stringMatching(/link/) });
});

test('pinning more than the host has is refused before Synapse can kill the rank', async () => {
  const job = await startJob(1, onStandIn('hccl'));
  const [seen] = await job.run(
    async ({ communicator, failureOf }, bytes) => [
      await failureOf(() => communicator.alloc('float64', bytes / 8)),
      communicator.alloc('float64', 8).length,
    ],
    2 * totalmem(),
  );
  const message = expect.stringMatching(/pin.*available/);
  expect(seen).toMatchObject([{ code: 'ERR_OUT_OF_MEMORY', message }, 8]);
});

test('cards that cannot connect are told of the scale-out network as well as of TCP', async () => {
  const job = await startJob(2, { ...onStandIn('hccl', { variant: 'no-scale-out' }), join: false });
  const failures = await job.run(({ api, failureOf }) => failureOf(api.init()));
  const message = expect.stringMatching(/HCCL_SOCKET_IFNAME.*gaudinet\.json.*HCCL_OVER_OFI/);
  expect(failures).toContainEqual(expect.objectContaining({ status: 6, message }));
});
