// `collectives status`, asking real ranks.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { folderWith } from '../launch/support.js';
import { expectStuckAndStopped } from './stuck.js';
import { canMakeHosts, newHost, stuckProgram } from './support.js';

describe.skipIf(!canMakeHosts)('status', () => {
  test('says so if there is no job', async () => {
    const host = await newHost();
    const { status, stdout } = await host.status();
    expect(status).toBe(0);
    expect(stdout).toMatch(/^No job of yours is running on this host\./);
    expect(await host.jobs()).toEqual([]);
  });

  test('tells a rank in JavaScript from a stopped one, with no file and no port', async () => {
    const host = await newHost();
    const folder = folderWith();
    const env = { TMPDIR: folder, HOME: folder, XDG_RUNTIME_DIR: folder };
    const job = host.launch(['-n', '4', stuckProgram()], env, folder);
    const pids = await expectStuckAndStopped(host, job);

    const { stdout } = await host.status('--json');
    expect(stdout.replaceAll('\n', '')).toMatch(/^[ -~]+$/);
    const states = ['in a call', 'in no call', 'stopped', 'in a call'];
    const ranks = states.map((state, rank) => ({ rank, state, pid: pids[rank] }));
    expect(JSON.parse(stdout)).toMatchObject({
      jobs: [{ size: 4, backend: 'cpu', heldUpBy: [1, 2], absent: [], ranks }],
    });

    const rowsOf = (table: string) =>
      readFileSync(`/proc/${pids[0]}/net/${table}`, 'utf8').trim().split('\n').slice(1);
    const tables = readdirSync(`/proc/${pids[0]}/net`).filter((it) => /^(tcp|udp)6?$/.test(it));
    expect(tables.flatMap(rowsOf)).toEqual([]);
    expect(rowsOf('unix').filter((row) => row.includes(' /'))).toEqual([]);
    expect(readdirSync(folder)).toEqual([]);
  });
});
