// Arrays past 2^31 bytes, where a signed 32-bit count or offset would wrap.
import type { Options } from 'node-collectives';
import { expect, test } from 'vitest';
import { startJob, type JobOptions } from '../support/job.js';

const MINUTES = 60_000;
const DEADLINE = 8 * MINUTES;

/** Declares the tests for two ranks of a backend, which need about 7 GiB between them. */
export function hugeArrays(
  backend: Options['backend'],
  start?: () => JobOptions | Promise<JobOptions>,
): void {
  const startPair = async () =>
    startJob(2, { ...(await start?.()), options: { backend }, deadline: DEADLINE });

  test(`${backend}: an allgather's output passes 2^31 bytes`, { timeout: DEADLINE }, async () => {
    const words = 2 ** 28 + 1025;
    const job = await startPair();
    const seen = await job.run(async ({ communicator, rank }, words) => {
      const piece = new Uint32Array(words);
      for (let index = 0; index < words; index++) piece[index] = rank * words + index;
      // The data is gathered as bytes, so that the count of elements passes 2^31 too.
      const { buffer, byteOffset, length } = await communicator.allgather(
        new Uint8Array(piece.buffer),
      );
      const gathered = new Uint32Array(buffer, byteOffset, length / 4);
      let wrong = 0;
      for (let index = 0; index < gathered.length; index++) if (gathered[index] !== index) wrong++;
      return { length, wrong };
    }, words);
    expect(seen).toEqual([0, 1].map(() => ({ length: 8 * words, wrong: 0 })));
  });

  test(`${backend}: an allreduce passes 2^31 bytes`, { timeout: DEADLINE }, async () => {
    const job = await startPair();
    const wrong = await job.run(async ({ communicator, rank }) => {
      const data = new Int32Array(2 ** 29 + 1025);
      for (let index = 0; index < data.length; index++) data[index] = index + rank;
      await communicator.allreduce(data);
      let wrong = 0;
      for (let index = 0; index < data.length; index++) if (data[index] !== 2 * index + 1) wrong++;
      return wrong;
    });
    expect(wrong).toEqual([0, 0]);
  });
}
