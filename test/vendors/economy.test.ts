// What a call costs in vendor calls and in memory.
import { describe, expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { ALLREDUCE, NOTHING_HELD, onStandIn, VENDORS, type Probe } from './stand-in.js';

// Calls that wait for work or choose the thread's card, and move nothing.
const BOOKKEEPING = /^(xpu_(wait|current_device|set_device)|synEvent.*|hcclCommGetAsyncError)$/;

describe.for(VENDORS)('%s', (vendor) => {
  test('a native pair on the card is one vendor collective and no copy', async () => {
    const job = await startJob(2, onStandIn(vendor, {}, { check: false }));
    const results = await job.run(async ({ communicator, rank, require }) => {
      const { report } = require('../sim/probe.cjs') as Probe;
      // Longer than any chunk.
      const length = 2_500_000;
      const data = communicator.device!.alloc('float32', length);
      const last = data.subarray(length - 1, length);
      await communicator.allreduce(data);
      await last.write(Float32Array.of(rank + 1));
      const before = report().calls;
      await communicator.allreduce(data);
      await Promise.all([0, 1].map(() => communicator.allreduce(last)));
      const made = Object.entries(report().calls)
        .map(([name, count]) => [name, count - (before[name] ?? 0)] as const)
        .filter(([, count]) => count > 0);
      return { made, sum: (await last.read())[0] };
    });
    for (const { made, sum } of results) {
      expect(made.filter(([name]) => !BOOKKEEPING.test(name))).toEqual([[ALLREDUCE[vendor], 3]]);
      expect(sum).toBe(12);
    }
  });

  test('closing gives back all that the communicators took', async () => {
    const job = await startJob(2, onStandIn(vendor));
    const held = await job.run(async ({ communicator, require }) => {
      const child = (await communicator.split({ color: 0 }))!;
      const array = child.device!.alloc('int8', 100);
      await child.allreduce(array);
      await communicator.allreduce(new Float32Array(100));
      array.free();
      await child.close();
      await communicator.close();
      return (require('../sim/probe.cjs') as Probe).report().held;
    });
    expect(held).toEqual([NOTHING_HELD, NOTHING_HELD]);
  });
});
