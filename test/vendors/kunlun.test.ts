// Where Kunlun's libraries differ from what a reader of NCCL would expect.
import { expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';
import { onStandIn, reportsOf, type Probe } from './stand-in.js';

test('float64 and uint8 reductions are never tried', async () => {
  const job = await startJob(2, onStandIn('bkcl'));
  const seen = await job.run(async ({ communicator, require }) => {
    const { callsSince, report } = require('../sim/probe.cjs') as Probe;
    const before = report().calls;
    const doubles = await communicator.allreduce(new Float64Array(100).fill(1.5));
    const bytes = await communicator.allreduce(new Uint8Array(100).fill(2));
    return [doubles[99], bytes[99], callsSince(before).bkcl_all_reduce ?? 0];
  });
  expect(seen).toEqual(Array(2).fill([3, 4, 0]));
});

test.for(['p800', 'r200'])('%s: a rank on card 6 makes no call on card 0', async (variant) => {
  const job = await startJob(2, { env: simEnvironment('bkcl', { variant }), join: false });
  await job.run(async ({ api, rank }) => {
    const communicator = await api.init({ deviceIndex: 6 + rank });
    const array = communicator.device!.alloc('float32', 2 ** 16);
    await array.write(communicator.alloc('float32', 2 ** 16));
    await (await communicator.allreduce(array)).read();
    await communicator.allreduce(new Float32Array(100));
    array.free();
    await communicator.close();
  });
  expect(await reportsOf(job)).toMatchObject([{ cards: [6] }, { cards: [7] }]);
});

test('a card is found by its PCI address when the runtime renumbers the cards', async () => {
  const env = { ...simEnvironment('bkcl'), CUDA_DEVICE_ORDER: 'OAM_ID' };
  const job = await startJob(1, { env, options: { deviceIndex: 2 } });
  const seen = await job.run(({ communicator, require }) => {
    const { call, report } = require('../sim/probe.cjs') as Probe;
    const { pointer } = communicator.device!.alloc('float32', 1);
    const { cards } = report();
    // The runtime's card 3 is card 2 of the smi tool, and a copy works only on the current card.
    call('xpu_set_device', 3);
    return [call('xpu_memcpy', new Float32Array(1), pointer, 4, 0), cards.includes(0)];
  });
  expect(seen).toEqual([[0, false]]);
});

test('a card that renumbering has hidden is refused, unless host checks are off', async () => {
  const env = { ...simEnvironment('bkcl'), CUDA_DEVICE_ORDER: 'OAM_ID', XPU_VISIBLE_DEVICES: '2' };
  const job = await startJob(1, { env, join: false });
  const [seen] = await job.run(async ({ api, failureOf }) => {
    const { message } = await failureOf(api.init());
    process.env.COLLECTIVES_SKIP_HOST_CHECKS = '1';
    return [message, (await api.init()).size];
  });
  expect(seen).toEqual([expect.stringMatching(/PCI address 0000:.*CUDA_DEVICE_ORDER/), 1]);
});

test('an allocation that succeeds with a null address is refused', async () => {
  const job = await startJob(1, onStandIn('bkcl'));
  const [failures] = await job.run(async ({ communicator, require, failureOf }) => {
    const { inject } = require('../sim/probe.cjs') as Probe;
    inject({ call: 'xpu_malloc', effect: 'skip' }, { call: 'xpu_host_alloc', effect: 'skip' });
    return [
      await failureOf(() => communicator.device!.alloc('float32', 1)),
      await failureOf(() => communicator.alloc('float32', 2 ** 16)),
    ];
  });
  const failure = { code: 'ERR_BACKEND', message: expect.stringContaining('null address') };
  expect(failures).toMatchObject([failure, failure]);
});

test('a failure to connect mentions addr_window, whatever its status', async () => {
  const faults = [{ call: 'bkcl_init_rank', status: 2 }];
  await expect(startJob(2, onStandIn('bkcl', { faults }))).rejects.toThrow(
    /BKCL_SOCKET_IFNAME.*addr_window/,
  );
});
