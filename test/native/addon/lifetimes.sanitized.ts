// Programs that make and release many resources, without the limits on usage that test/faults sets.
import { expect, test } from 'vitest';
import { on } from '../../faults/support.js';
import { startJob } from '../../support/job.js';
import { runAllCalls } from '../../vendors/failing.js';
import { VENDORS } from '../../vendors/stand-in.js';

const CLEAN_EXITS = Array(2).fill({ status: 0, signal: null });

test('the ranks load the sanitized addon', async () => {
  const job = await startJob(1);
  const [maps] = await job.run(({ require }) =>
    require('node:fs').readFileSync('/proc/self/maps', 'utf8'),
  );
  expect(maps).toMatch(/\/(address|thread)\/build\/Release\/collectives\.node/);
});

test.for(VENDORS)('%s makes every kind of vendor call, and releases everything', async (vendor) => {
  const { job, first, second } = await runAllCalls(vendor);
  for (const run of [first, second])
    expect(run).toMatchObject({ failure: undefined, lastStep: 'close' });
  expect(await job.finish(), job.stderr).toEqual(CLEAN_EXITS);
});

test.for(['cpu', 'mock', 'hccl'] as const)(
  '%s reclaims many arrays while calls are pending',
  async (backend) => {
    const job = await startJob(2, on(backend, {}, { nodeFlags: ['--expose-gc'] }));
    await job.run(async ({ communicator, assert }) => {
      const pending = [];
      for (let step = 0; step < 200; step++) {
        const data = communicator.alloc('int32', 1 + ((step * 7919) % 20_000)).fill(step);
        const onCard = communicator.device?.alloc('int32', data.length);
        if (onCard) pending.push(onCard.write(data).then(() => step % 2 === 0 && onCard.free()));
        const sum = communicator.alloc('int32', data.length).fill(step);
        const check = (result: Int32Array) => assert.equal(result.at(-1), 2 * step);
        if (step % 4 === 0) check(communicator.allreduceSync(sum));
        else pending.push(communicator.allreduce(sum).then(check));
        if (step % 20 === 0) gc!();
        // Between these, the finalizers cannot run, so the Reclaimer has to free the arrays.
        if (step % 50 === 49) await Promise.all(pending.splice(0));
      }
    });
    expect(await job.finish(), job.stderr).toEqual(CLEAN_EXITS);
  },
);
