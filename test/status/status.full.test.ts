// `collectives status` under mpirun, on two hosts, beside another user, and with odd answers.
import { cpSync, chmodSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { statusSocketName } from '../../dist/common/status-socket.js';
import { startNetwork } from '../hosts/network.js';
import { folderWith, program, until } from '../launch/support.js';
import { hasGloo } from '../support/gloo.js';
import { ROOT } from '../support/processes.js';
import { systemOpenMpi } from '../support/programs.mjs';
import { expectStuckAndStopped } from './stuck.js';
import { canMakeHosts, newHost, onHost, pidsOf, stuckProgram } from './support.js';

const NODE = process.execPath;
const NOBODY = 65534;
const mpi = systemOpenMpi();

/** Node starts as root, since nobody may be unable to reach it. */
const asNobody = (code: string) => [NODE, '-e', `process.setuid(${NOBODY}); ${code}`];

const pathOf = (job: string, rank: number, size: number) =>
  JSON.stringify(`\0${statusSocketName({ job, rank, size })}`);

/** Code that poses as the ranks of a job, each of which does one of these with its `socket`. */
const posing = (...answers: string[]) =>
  answers
    .map(
      (answer, rank) =>
        `require('net').createServer((socket) => { socket.on('error', () => {}); ${answer} })
          .listen(${pathOf('abc', rank, answers.length)}, () => console.log('up'));`,
    )
    .join('\n');

describe.skipIf(!canMakeHosts)('status', () => {
  test.skipIf(!mpi).each(['cpu', 'mpi'])('works under mpirun, on %s', async (backend) => {
    const host = await newHost();
    const env = { ...mpi!.env, COLLECTIVES_BACKEND: backend };
    await expectStuckAndStopped(host, host.start([...mpi!.command(4), NODE, stuckProgram()], env));
  });

  test.skipIf(!hasGloo)('points at ranks on another host', async () => {
    const { hosts } = await startNetwork();
    const args = ['--ips', hosts.map(({ address }) => address).join(), '-n', '2', stuckProgram()];
    const both = hosts.map(({ prefix }) => onHost(prefix));
    const jobs = both.map((host) => host.launch(args, { COLLECTIVES_TOKEN: 'a test' }));
    await Promise.all(jobs.map((job) => pidsOf(job, 2)));
    await sleep(1000);
    const { stdout } = await both[0]!.status();
    expect(stdout).toContain('4 ranks on gloo, 2 of them here');
    expect(stdout).toMatch(/> rank 1 +in JavaScript.*\n *> rank 2 +on another host/);
  });

  test('sees a deadlock that spans two communicators', async () => {
    const host = await newHost();
    const app = program(`const comm = await api.init();
      const child = await comm.split({ color: 0 });
      console.log('rank ' + rank + ' pid ' + process.pid);
      await (rank ? child : comm).barrier();`);
    await pidsOf(host.launch(['-n', '2', app]), 2);
    await sleep(1100);
    expect((await host.status()).stdout).toContain('It may be deadlocked: ranks 0, 1');
  });

  test('gives another user no answer, and lists nothing for that user', async () => {
    const host = await newHost();
    await pidsOf(host.launch(['-n', '2', stuckProgram()]), 2);
    const [{ job } = { job: '' }] = await host.jobs();
    const read = `require('net').connect(${pathOf(job, 0, 2)})
      .on('connect', () => console.log('connected')).pipe(process.stdout)`;
    expect((await host.run([NODE, '-e', read])).stdout).toContain('"communicators"');
    expect(await host.run(asNobody(read))).toMatchObject({ status: 0, stdout: 'connected\n' });

    const copy = folderWith();
    chmodSync(copy, 0o755);
    for (const path of ['dist', 'package.json', 'node_modules/commander'])
      cpSync(join(ROOT, path), join(copy, path), { recursive: true, dereference: true });
    const main = join(copy, 'dist/cli/main.js');
    const command = `process.argv = ['', '${basename(main)}', 'status']; require('${main}')`;
    expect((await host.run(asNobody(command))).stdout).toMatch(/^No job of yours/);
  });

  test("does not believe another user's socket that has one of our names", async () => {
    const host = await newHost();
    const other = host.start(
      asNobody(posing(`socket.end('{"backend":"x","communicators":[]}\\n')`)),
    );
    await until(() => other.stdout.includes('up'));
    expect(await host.jobs()).toEqual([]);
  });

  test('survives garbage, silence and a rank that leaves, within 2 s', async () => {
    const host = await newHost();
    const answers = [
      `socket.end('\\x1b[2J nonsense\\n')`,
      `socket.end('{"backend":"cpu","communicators":[null]}\\n')`,
      `socket.end('{"backend":')`,
      '',
      'socket.destroy()',
    ];
    const ranks = host.start([NODE, '-e', posing(...answers)]);
    await until(() => ranks.stdout.length === 'up\n'.length * answers.length);
    const start = performance.now();
    const [job] = await host.jobs();
    expect(performance.now() - start).toBeLessThan(2000);
    expect(job?.ranks.map(({ state }) => state)).toEqual([
      ...Array(3).fill('unreadable'),
      'not answering',
    ]);
    expect(job?.absent).toEqual([4]);
  });
});
