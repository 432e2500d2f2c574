// A full fine-tuning job: 14 hosts of 8 cards, as launchers on loopback over the BKCL stand-in.
import { expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { cluster, expectedReports, REPORT, reportsIn } from './support.js';

async function runJob(hosts: number) {
  const startHost = await cluster(hosts);
  const launchers = Array.from({ length: hosts }, (_, host) =>
    startHost(host, ['--xpus', 'all', REPORT], simEnvironment('bkcl', { host })),
  );
  for (const launcher of launchers) expect((await launcher.exited).status, launcher.stderr).toBe(0);
  const reports = reportsIn(launchers.map(({ stdout }) => stdout).join(''));
  expect(reports).toMatchObject(expectedReports(8 * hosts, 'bkcl'));
  for (const { rank, localRank, card } of reports)
    expect([localRank, card]).toEqual([rank % 8, rank % 8]);

  const most = (field: 'calledAt' | 'joinedAt' | 'joiningCpuMs' | 'residentBytes') =>
    Math.max(...reports.map((report) => report[field]));
  return {
    ranks: reports.length,
    // This is timed from the last rank's call of init(), to leave out the time that Node takes to
    // start.
    joiningMs: most('joinedAt') - most('calledAt'),
    // With many ranks to a core, CPU time predicts a real job better than elapsed time does.
    joiningCpuMs: most('joiningCpuMs'),
    residentMiB: Math.round(most('residentBytes') / 2 ** 20),
  };
}

test('112 ranks get the right results, in little more memory each than 16', async () => {
  // The first job also builds the bridge.
  await runJob(1);
  const sizes = [await runJob(2), await runJob(7), await runJob(14)] as const;
  console.table(sizes);
  expect(sizes[2].residentMiB).toBeLessThan(2 * sizes[0].residentMiB);
}, 600_000);
