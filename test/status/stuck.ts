import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import type { Started } from '../support/processes.js';
import { type onHost, pidsOf } from './support.js';

/** Checks the screen for `stuckProgram` on four ranks, and returns their process ids. */
export async function expectStuckAndStopped(
  host: ReturnType<typeof onHost>,
  job: Started,
): Promise<number[]> {
  const pids = await pidsOf(job, 4);
  await sleep(1000);
  const start = performance.now();
  const { status, stdout, stderr } = await host.status();
  expect(performance.now() - start).toBeLessThan(2000);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toContain('It is held up by ranks 1, 2.');
  expect(stdout).toMatch(new RegExp(`> rank 1 +in JavaScript, in no call \\(pid ${pids[1]}\\)`));
  expect(stdout).toMatch(new RegExp(`> rank 2 +stopped.* \\(pid ${pids[2]}\\)`));
  expect(stdout).toMatch(/ranks 0, 3 +waiting \d+ s for ranks 1, 2 in #3 barrier\(name "saved"\)/);
  expect(stdout).toMatch(/#2 allreduce\(float32\[8\], op sum, name "a\\?"b\\/);
  expect(stdout.replaceAll('\n', '')).toMatch(/^[ -~]+$/);
  return pids;
}
