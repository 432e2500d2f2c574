// Which card a rank gets, how it is shared with a framework, and how it is given back.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import type { Report } from '../sim/probe.cjs';
import { startJob } from '../support/job.js';
import { execute } from '../support/processes.js';
import { NOTHING_HELD, type Probe, type Vendor } from './stand-in.js';

/** A stand-in's variables, and what its processes reported as they exited. */
function reporting(vendor: Vendor) {
  const reports = mkdtempSync(join(tmpdir(), 'collectives-test-'));
  onTestFinished(() => rmSync(reports, { recursive: true }));
  const read = (file: string) => JSON.parse(readFileSync(join(reports, file), 'utf8')) as Report;
  return { env: simEnvironment(vendor, { reports }), exits: () => readdirSync(reports).map(read) };
}

test.for([
  ['bkcl', '--xpus', { XPU_VISIBLE_DEVICES: '7,5,2' }],
  ['hccl', '--hpus', {}],
] as const)('npm run sim -- %s collectives run %s 2,5', async ([vendor, flag, env]) => {
  const program = `require('node-collectives').init().then(async (communicator) => {
    const { cards } = require('./test/sim/probe.cjs').report();
    const all = await communicator.allgatherObject([communicator.device.index, ...cards]);
    if (communicator.rank === 0) console.log(communicator.backend, JSON.stringify(all));
  })`;
  const run = ['collectives', 'run', flag, '2,5', process.execPath, '-e', program];
  const sim = [process.execPath, 'test/sim/run.mjs', vendor];
  const { status, stdout, stderr } = await execute([...sim, ...run], { env });
  expect([status, stdout], stderr).toEqual([0, expect.stringContaining(`${vendor} [[2,2],[5,5]]`)]);
});

test('hccl acquires its card once, and releases it at exit even without close()', async () => {
  const { env, exits } = reporting('hccl');
  const job = await startJob(1, { env });
  await job.run(async ({ api, communicator }) => {
    await communicator.close();
    await (await api.init()).allreduce(new Float32Array(8));
  });
  expect(await job.finish(), job.stderr).toEqual([{ status: 0, signal: null }]);
  const calls = { synDeviceAcquireByModuleId: 1, synDeviceRelease: 1, synDestroy: 1 };
  expect(exits()).toMatchObject([{ calls, held: NOTHING_HELD }]);
});

test("hccl adopts a framework's card, reduces its memory, and leaves both to it", async () => {
  const { env, exits } = reporting('hccl');
  const job = await startJob(2, { env, join: false });
  const sums = await job.run(async ({ api, rank, require }) => {
    const { call } = require('../sim/probe.cjs') as Probe;
    const address = new BigUint64Array(1);
    call('synInitialize');
    call('synDeviceAcquireByModuleId', new Uint32Array(1), rank);
    call('synDeviceMalloc', 0, 8, 0, 0, address);

    const communicator = await api.init();
    const array = communicator.device!.wrap(address[0]!, 'float32', 2);
    await array.write(Float32Array.of(rank + 1, 10));
    const sum = await (await communicator.allreduce(array)).read();
    array.free();
    return sum;
  });
  expect(sums).toEqual([0, 1].map(() => Float32Array.of(3, 20)));
  await job.finish();
  expect(exits()).toMatchObject([0, 1].map(() => ({ misuses: [], held: { cardBlocks: 1 } })));
  for (const { calls } of exits()) expect(calls).not.toHaveProperty('synDeviceRelease');
});

test("bkcl leaves a framework's current card as it found it", async () => {
  const job = await startJob(1, { env: simEnvironment('bkcl'), join: false });
  const current = await job.ranks[0]!.run(async ({ api, require }) => {
    const { call } = require('../sim/probe.cjs') as Probe;
    call('xpu_set_device', 6);
    const communicator = await api.init({ deviceIndex: 3 });
    await communicator.allreduce(communicator.device!.alloc('float32', 2));
    await communicator.allreduce(communicator.alloc('float32', 2));
    const device = new Int32Array(1);
    call('xpu_current_device', device);
    return device[0];
  });
  expect(current).toBe(6);
});
