// Ranks that another launcher starts. Slurm and Paddle are imitated by setting their variables.
import { join } from 'node:path';
import { createId } from 'node-collectives';
import { expect, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { execute, freePort, ROOT, type Environment } from '../support/processes.js';
import { expectedReports, REPORT, reportsIn } from './support.js';
import { LAUNCHER_NAMES, launcherVariables } from './variables.js';

const NODE = [process.execPath, REPORT];
const SHIM = ['python3', '-u', join(ROOT, 'fleetrun.py')];

async function fourRanks(
  commandOf: (rank: number) => string[],
  envOf: (rank: number) => Environment,
) {
  const results = await Promise.all(
    [0, 1, 2, 3].map((rank) => execute(commandOf(rank), { env: envOf(rank) })),
  );
  for (const { status, stderr } of results) expect(status, stderr).toBe(0);
  return reportsIn(results.map(({ stdout }) => stdout).join(''));
}

const hostOf = (rank: number) => simEnvironment('bkcl', { host: rank >> 1 });

test.each(LAUNCHER_NAMES)("init() joins two hosts from %s's variables", async (name) => {
  const port = await freePort();
  const reports = await fourRanks(
    () => NODE,
    (rank) => ({
      ...hostOf(rank),
      ...launcherVariables(rank, 2, port)[name],
      COLLECTIVES_TOKEN: 't',
    }),
  );
  expect(reports).toMatchObject(expectedReports(4, 'bkcl'));
  expect(reports.map(({ card }) => card)).toEqual([0, 1, 0, 1]);
});

test("init() joins one host from Slurm's variables", async () => {
  const port = await freePort();
  const reports = await fourRanks(
    () => NODE,
    (rank) => launcherVariables(rank, 1, port).slurm,
  );
  expect(reports).toMatchObject(expectedReports(4, 'cpu'));
});

test('the shim turns what fleetrun starts into Node, on the card that fleetrun chose', async () => {
  const port = await freePort();
  const reports = await fourRanks(
    () => [...SHIM, REPORT],
    (rank) => ({
      ...simEnvironment('bkcl'),
      ...launcherVariables(rank, 1, port).fleetrun,
      XPU_VISIBLE_DEVICES: '4,5,6,7',
      FLAGS_selected_xpus: String(3 - rank),
    }),
  );
  expect(reports).toMatchObject(expectedReports(4, 'bkcl'));
  expect(reports.map(({ card }) => card)).toEqual([7, 6, 5, 4]);
});

test("the shim passes on Node's flags, its arguments and its status", async () => {
  const result = await execute([...SHIM, '-p', 'process.exitCode = 5, process.argv[1]', 'a $b']);
  expect(result).toMatchObject({ status: 5, stdout: 'a $b\n' });
});

test('an id with an address joins two hosts with no launcher and no token', async () => {
  const id = createId({ host: '127.0.0.1', port: await freePort() });
  const reports = await fourRanks((rank) => [...NODE, id, String(rank), '4'], hostOf);
  expect(reports).toMatchObject(expectedReports(4, 'bkcl'));
  expect(reports.map(({ localRank }) => localRank)).toEqual([0, 1, 0, 1]);
});
