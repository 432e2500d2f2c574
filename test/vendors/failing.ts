// Has one vendor call fail on rank 0 during tour.mjs, and checks all that must follow.
import { expect } from 'vitest';
import type { Report } from '../sim/probe.cjs';
import { startJob, type Failure, type Job } from '../support/job.js';
import { NOTHING_HELD, onStandIn, reportsOf, type Vendor } from './stand-in.js';

const TOUR = { module: new URL('tour.mjs', import.meta.url), name: 'tour' };

/** No function of either vendor gives this a meaning that would call for anything but failing. */
const STATUS = 99;

/** What each function gives back. When it fails, the library still has that one thing. */
const GIVES_BACK: Record<string, keyof Report['held']> = {
  xpu_free: 'cardBlocks',
  xpu_host_free: 'hostBlocks',
  xpu_stream_destroy: 'streams',
  bkcl_destroy_context: 'communicators',
  synDeviceFree: 'cardBlocks',
  synHostFree: 'hostBlocks',
  synStreamDestroy: 'streams',
  synEventDestroy: 'events',
  hcclCommDestroy: 'communicators',
};

export interface Strike {
  step: string;
  call: string;
  after?: number;
}

interface Toured {
  failure?: Failure;
  lastStep: string;
  /** How often each step that succeeded called each function. */
  callsByStep: Record<string, Record<string, number>>;
}

export async function takeTour(vendor: Vendor, variant?: string, strike?: Strike) {
  const job = await startJob(2, { ...onStandIn(vendor, { variant }), join: false });
  const toured = (await job.run(TOUR, strike && { ...strike, status: STATUS })) as Toured[];
  return { job, first: toured[0]!, second: toured[1]! };
}

/**
 * Whether a rank has begun work that its peer never will. That cannot be cancelled, so the library
 * goes on using its memory.
 */
function isStranded({ issued: own }: Report, { issued: peers }: Report) {
  return (
    own.collectives > peers.collectives || own.sends > peers.receives || own.receives > peers.sends
  );
}

/** What each rank holds without cause. */
async function leaksOf(job: Job, call: string) {
  const reports = await reportsOf(job);
  return reports.map((report, rank) => {
    if (isStranded(report, reports[1 - rank]!)) return NOTHING_HELD;
    const kind = GIVES_BACK[call];
    return kind ? { ...report.held, [kind]: report.held[kind] - report.struck } : report.held;
  });
}

/** Resolves to whether the tour made the call often enough to be struck. */
export async function expectCleanFailure(vendor: Vendor, strike: Strike, variant?: string) {
  const { job, first, second } = await takeTour(vendor, variant, strike);
  const { call } = strike;
  const isClosing = first.lastStep === 'close';
  const what = JSON.stringify(strike);

  // Memory goes back on a thread of its own.
  await expect
    .poll(() => leaksOf(job, call), { message: what, timeout: 20_000 })
    .toEqual([NOTHING_HELD, NOTHING_HELD]);
  const struck = (await reportsOf(job))[0]!.struck > 0;
  const exits = await job.finish();
  expect(exits, `${what}\n${job.stderr}`).toEqual([0, 1].map(() => ({ status: 0, signal: null })));

  if (!struck) {
    expect([first.failure, second.failure, job.stderr], what).toEqual([undefined, undefined, '']);
  } else if (first.failure || !isClosing) {
    expect(first.failure, what).toMatchObject({
      code: 'ERR_BACKEND',
      status: STATUS,
      message: expect.stringContaining(call),
    });
    // Closing is local, so it fails on no other rank.
    expect(second.failure?.ranks, what).toEqual(isClosing ? undefined : [0]);
  } else {
    // The last array and the card's own stream go after the last call, so nothing is left to fail.
    expect(job.stderr, what).toMatch(new RegExp(`ERR_BACKEND.* ${call} returned ${STATUS}`));
  }
  return struck;
}
