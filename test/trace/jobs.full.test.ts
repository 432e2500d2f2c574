// The slower checks of traces: stand-ins, other clocks, full disks, busy cores and ten million calls.
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { expect, test } from 'vitest';
import { VENDORS } from '../faults/support.js';
import { folderWith } from '../launch/support.js';
import { SLOW } from '../support/commands.js';
import { hasGloo } from '../support/gloo.js';
import { expectOneWarning, expectStraggler, merge, tracedJob } from './support.js';
import { mergeMany } from './synthetic.mjs';

const OTHER_CLOCK = ['unshare', '--time', '--monotonic', '5000', '--fork'];
const OWN_MOUNTS = ['unshare', '--map-root-user', '--mount'];
const works = ([file = '', ...args]: string[]) => spawnSync(file, args).status === 0;

test.skipIf(!hasGloo || !works([...OTHER_CLOCK, 'true'])).each([0, 1])(
  'hosts are aligned when the clock of host %i is 5000 s ahead',
  async (ahead) => {
    const prefix = (rank: number) => (rank % 2 === ahead ? OTHER_CLOCK : []);
    const summary = await expectStraggler(await tracedJob(4, 'gloo', { prefix }));
    expect(summary.durationMs).toBeLessThan(60_000);
  },
);

test.each(VENDORS)('a late rank is named on the stand-in for %s', async (backend) => {
  await expectStraggler(await tracedJob(4, backend));
});

const SMALL_DISK = 'mkdir $COLLECTIVES_TRACE && mount -t tmpfs -o size=8k none $COLLECTIVES_TRACE';

test.skipIf(!works([...OWN_MOUNTS, 'true'])).each([0, 8192])(
  'a disk of 8192 bytes with %i in use costs one warning, and not the job',
  async (used) => {
    const script = `${SMALL_DISK} && head -c ${used} /dev/zero >$COLLECTIVES_TRACE/used && exec "$@"`;
    const { job } = await tracedJob(1, 'cpu', {
      prefix: [...OWN_MOUNTS, 'sh', '-c', script, 'sh'],
    });
    await expectOneWarning(job);
  },
);

test.each([0, 1e5, 3e6])(
  'four equal ranks on two cores, with %i rounds of work, have no straggler',
  async (work) => {
    const prefix = availableParallelism() > 2 ? ['taskset', '--cpu-list', '0,1'] : [];
    const { job, folder } = await tracedJob(4, 'cpu', { prefix });
    await job.run(async ({ communicator, rank, sleep }, work) => {
      if (rank === 1) await sleep(500);
      const data = new Float64Array(1000);
      for (let step = 0; step < (work > 1e6 ? 100 : 2000); step++) {
        for (let index = 0; index < work; index++) data[0] = Math.sqrt(index);
        communicator.allreduceSync(data);
      }
    }, work);
    await job.finish();
    const { summary } = await merge(folder);
    expect(summary.straggler, JSON.stringify(summary.ranks)).toBeNull();
  },
);

test.each([false, true])(
  'ten million calls are merged in bounded memory (distinct names: %s)',
  (distinctNames) => {
    const { calls, peakMiB } = mergeMany(folderWith({}), 1e7, distinctNames);
    expect(calls).toBe(1e7);
    expect(peakMiB).toBeLessThan(256);
  },
  SLOW,
);
