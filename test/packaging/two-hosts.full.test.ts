// One program, from a tarball installed with scripts off, on two hosts that have no MPI.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createId } from 'node-collectives';
import { beforeAll, describe, expect, test } from 'vitest';
import { canMakeHosts, startNetwork, type Host } from '../hosts/network.js';
import { outputOf, SLOW, useFolder } from '../support/commands.js';
import { hasGloo } from '../support/gloo.js';
import { execute, type Environment } from '../support/processes.js';
import { installPrefix, pytorch } from '../support/programs.mjs';
import { pack, Project } from './project.js';

const PROGRAM = `
import { hostname } from 'node:os';
import { backends, connect, init } from 'node-collectives';
const group = process.env.GROUP;
const communicator = await (group ? connect(JSON.parse(group)) : init());
const { rank, size, backend } = communicator;
const data = Float32Array.from({ length: 100_000 }, (_, index) => index + rank);
await communicator.allreduce(data);
const isRight = data.every((sum, index) => sum === 4 * index + 6);
const hasMpi = (await backends()).find(({ name }) => name === 'mpi').available;
console.log(JSON.stringify({ rank, size, backend, host: hostname(), isRight, hasMpi }));
await communicator.close();
`;

/** Each host has mounts of its own, so this hides the files from that host alone. */
const HIDE_MPI = `find /usr/lib /usr/lib64 /usr/bin /usr/local -type f \\
  \\( -name 'libmpi*.so*' -o -name 'mpirun*' -o -name 'mpiexec*' -o -name orterun \\) \\
  -exec mount --bind /dev/null {} ';' 2>/dev/null; true`;

const PORT = 29500;
const TOKEN = { COLLECTIVES_TOKEN: 'a secret that both test hosts know' };
const NODE = [process.execPath, 'program.mjs'];

interface Start {
  command: string[];
  env: Environment;
}

describe.skipIf(!canMakeHosts || !hasGloo)('one program runs', { timeout: SLOW }, () => {
  const folder = useFolder();
  let project: Project;

  beforeAll(async () => {
    const { tarball } = await pack(folder);
    project = await Project.create(join(folder, 'home'));
    await project.seedDependencies();
    await project.install(tarball, ['--ignore-scripts', '--offline']);
    writeFileSync(join(project.folder, 'program.mjs'), PROGRAM);
  }, SLOW);

  /** `startsOn` gives the processes that put ranks 0 and 1 on host 0, and the others on host 1. */
  async function expectToRun(startsOn: (host: number, first: Host) => Start[]): Promise<void> {
    const { hosts } = await startNetwork();
    for (const { prefix } of hosts) await outputOf([...prefix, 'sh', '-c', HIDE_MPI]);
    const runs = hosts.flatMap(({ prefix }, host) =>
      startsOn(host, hosts[0]).map(({ command, env }) =>
        execute([...prefix, ...command], { cwd: project.folder, env, deadline: 180_000 }),
      ),
    );
    const results = await Promise.all(runs);
    for (const { status, stderr } of results) expect(status, stderr).toBe(0);
    const lines = results.flatMap(({ stdout }) => stdout.match(/\{.*?\}/g) ?? []).sort();
    const expected = { size: 4, backend: 'gloo', isRight: true, hasMpi: false };
    expect(lines.map((line) => JSON.parse(line))).toEqual(
      ['alpha', 'alpha', 'beta', 'beta'].map((host, rank) => ({ ...expected, rank, host })),
    );
  }

  const hostFlags = (host: number, { address }: Host) =>
    `--nproc-per-node 2 --nnodes 2 --node-rank ${host} --master-addr ${address}`.split(' ');

  const eachRank = (host: number, envOf: (rank: number) => Environment) =>
    [2 * host, 2 * host + 1].map((rank) => ({ command: NODE, env: envOf(rank) }));

  test('under collectives run', () => {
    const run = ['node_modules/.bin/collectives', 'run'];
    return expectToRun((host, first) => [
      { command: [...run, ...hostFlags(host, first), 'program.mjs'], env: TOKEN },
    ]);
  });

  test('under torchrun', ({ skip }) => {
    const { torchrun } = pytorch(installPrefix) ?? skip('no conda client');
    return expectToRun((host, first) => [
      { command: [torchrun, '--no-python', ...hostFlags(host, first), ...NODE], env: TOKEN },
    ]);
  });

  test('with the variables of a Kubernetes Indexed Job', () =>
    expectToRun((host, { name }) =>
      eachRank(host, (rank) => ({
        ...TOKEN,
        JOB_COMPLETION_INDEX: String(rank),
        WORLD_SIZE: '4',
        MASTER_ADDR: name,
        MASTER_PORT: String(PORT),
      })),
    ));

  test('with connect', () => {
    let id: string;
    return expectToRun((host, { address }) => {
      id ??= createId({ host: address, port: PORT });
      return eachRank(host, (rank) => ({ GROUP: JSON.stringify({ id, rank, size: 4 }) }));
    });
  });
});
