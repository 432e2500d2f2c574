import { expect, test } from 'vitest';
import { startJob } from '../support/job.js';
import { onStandIn, VENDORS, type Probe } from './stand-in.js';

const MIB = 2 ** 20;

/** The most that any rank held on its card and pinned, over every kind of call. */
async function peakBytes(vendor: (typeof VENDORS)[number], size: number, bytes: number) {
  const job = await startJob(size, { ...onStandIn(vendor), deadline: 240_000 });
  const peaks = await job.run(async ({ communicator, rank, size, require }, bytes) => {
    const data = new Float32Array(bytes / 4).fill(1);
    const piece = data.subarray(0, data.length / size);
    const out = new Float32Array(data.length);
    // This array is not staging memory, so its bytes are subtracted below.
    const onCard = communicator.device!.alloc('float32', data.length);
    await communicator.allreduce(data);
    await communicator.allreduce(new Uint32Array(out.buffer), { op: 'prod' });
    await communicator.reduceScatter(data, { out: out.subarray(0, piece.length) });
    await communicator.allgather(piece, { out });
    await communicator.alltoall(data, { out });
    await Promise.all([
      communicator.send(data, { to: (rank + 1) % size }),
      communicator.recv(out, { from: (rank + size - 1) % size }),
    ]);
    if (out.at(-1) !== size) throw new Error(`The sum that was sent on is ${out.at(-1)}`);
    await communicator.reduce(onCard);
    const { peakCardBytes, peakHostBytes } = (require('../sim/probe.cjs') as Probe).report();
    return peakCardBytes + peakHostBytes - bytes;
  }, bytes);
  await job.kill();
  return Math.max(...peaks);
}

test.for(VENDORS)('%s stages in under 256 MiB a rank', { timeout: 300_000 }, async (vendor) => {
  const peak = await peakBytes(vendor, 2, 320 * MIB);
  expect(peak).toBeGreaterThan(0);
  expect(peak).toBeLessThan(256 * MIB);
  expect(await peakBytes(vendor, 2, 640 * MIB)).toBe(peak);
  // The padding of eight ranks' slices fits the same cache line as that of two.
  expect(await peakBytes(vendor, 8, 160 * MIB)).toBeLessThanOrEqual(peak);
});
