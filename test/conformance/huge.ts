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

  test(`${backend}: uneven pieces pass 2^31 bytes`, { timeout: DEADLINE }, async () => {
    const job = await startPair();
    const seen = await job.run(async ({ communicator, rank }) => {
      // Rank 1's piece starts past 2^31 bytes.
      const counts = [2 ** 29 + 1025, 1027];
      const whole = new Int32Array(counts[0]! + counts[1]!);
      const begin = rank * counts[0]!;
      const own = whole.subarray(begin, begin + counts[rank]!);
      const countWrong = (array: Int32Array, first: number, factor: number) => {
        let wrong = 0;
        for (let at = 0; at < array.length; at++) if (array[at] !== (first + at) * factor) wrong++;
        return wrong;
      };

      for (let index = 0; index < own.length; index++) own[index] = begin + index;
      await communicator.allgather(own, { counts, out: whole });
      const allgather = countWrong(whole, 0, 1);
      await communicator.reduceScatter(whole, { counts, out: own });
      const reduceScatter = countWrong(own, begin, 2);

      // The ranks swap their pieces as bytes, so that a count of elements passes 2^31 too.
      const bytes = new Uint8Array(whole.buffer, own.byteOffset, own.byteLength);
      const sent = rank === 0 ? [0, bytes.length] : [bytes.length, 0];
      const { data, counts: arrived } = await communicator.alltoallv(bytes, {
        counts: sent,
        out: new Uint8Array(whole.buffer, rank === 0 ? own.byteLength : 0, 4 * counts[1 - rank]!),
      });
      const swapped = new Int32Array(data.buffer, data.byteOffset, data.length / 4);
      const alltoallv = countWrong(swapped, counts[0]! - begin, 2);
      return { allgather, reduceScatter, alltoallv, arrived };
    });
    const right = { allgather: 0, reduceScatter: 0, alltoallv: 0 };
    expect(seen).toEqual([
      { ...right, arrived: [0, 4 * 1027] },
      { ...right, arrived: [2 ** 31 + 4 * 1025, 0] },
    ]);
  });

  test(`${backend}: a scan and a record pass 2^31 bytes`, { timeout: DEADLINE }, async () => {
    const job = await startPair();
    const seen = await job.run(async ({ communicator, rank }) => {
      const data = new Int32Array(2 ** 29 + 1025);
      const countWrong = (valueAt: (index: number) => number) => {
        let wrong = 0;
        for (let at = 0; at < data.length; at++) if (data[at] !== valueAt(at)) wrong++;
        return wrong;
      };
      for (let index = 0; index < data.length; index++) data[index] = index + rank;
      await communicator.scan(data);
      const scan = countWrong((index) => (rank === 0 ? index : 2 * index + 1));
      const halves = [data.subarray(0, 2 ** 28), data.subarray(2 ** 28)];
      const { last } = await communicator.allreduce({ halves, last: rank + 1 });
      return { scan, record: countWrong((index) => 3 * index + 1), last };
    });
    expect(seen).toEqual([0, 1].map(() => ({ scan: 0, record: 0, last: 3 })));
  });
}
