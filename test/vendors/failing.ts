// Has one vendor call fail on rank 0 during tour.mjs, and checks all that must follow.
import { expect } from 'vitest';
import type { Report } from '../sim/probe.cjs';
import { startJob, type Failure } from '../support/job.js';
import { NOTHING_HELD, onStandIn, type Probe, type Vendor } from './stand-in.js';

const TOUR = { module: new URL('tour.mjs', import.meta.url), name: 'tour' };

/** No function of either vendor gives this a meaning that would call for anything but failing. */
const STATUS = 99;

/** Calls that the package can do without. */
const OPTIONAL = /^xpu_(host_alloc|get_runtime_version)$/;
/** Calls that give something back. There is nobody to tell if they fail. */
const RELEASING = /free|destroy/i;
/** Calls whose failure may leave work running. What that touches is kept, since freeing is misuse. */
const UNSETTLING =
  /^(xpu_(wait|current_device)|synEvent(Record|Query)|hcclCommGetAsyncError|.*(recv|group_?end))$/i;

export interface Strike {
  step: string;
  call: string;
  after?: number;
}

type Toured = Report & { failure?: Failure; callsByStep: Record<string, string[]> };

export async function takeTour(vendor: Vendor, variant?: string, strike?: Strike) {
  const job = await startJob(2, { ...onStandIn(vendor, { variant }), join: false });
  const toured = (await job.run(TOUR, strike && { ...strike, status: STATUS })) as Toured[];
  return { job, first: toured[0]!, second: toured[1]! };
}

/** Resolves to whether the tour made the call often enough to be struck. */
export async function expectCleanFailure(vendor: Vendor, strike: Strike, variant?: string) {
  const { job, first, second } = await takeTour(vendor, variant, strike);
  const { call } = strike;
  const what = JSON.stringify(strike);

  if (first.struck === 0 || OPTIONAL.test(call) || RELEASING.test(call)) {
    expect.soft([first.failure, second.failure], what).toEqual([undefined, undefined]);
  } else {
    expect.soft(first.failure, what).toMatchObject({
      ...(call === 'synDriverGetVersion' // which is part of loading the library
        ? { code: 'ERR_UNAVAILABLE' }
        : { code: 'ERR_BACKEND', status: STATUS }),
      message: expect.stringContaining(call),
    });
    expect.soft(second.failure, what).toMatchObject({ ranks: [0] });
  }

  if (!RELEASING.test(call) && !UNSETTLING.test(call)) {
    // Memory goes back on a thread of its own.
    const held = () =>
      job.ranks[0]!.run(({ require }) => (require('../sim/probe.cjs') as Probe).report().held);
    await expect.poll(held, { message: what, timeout: 10_000 }).toEqual(NOTHING_HELD);
  }
  const exits = await job.finish();
  expect
    .soft(exits, `${what}\n${job.stderr}`)
    .toEqual([0, 1].map(() => ({ status: 0, signal: null })));
  return first.struck > 0;
}
