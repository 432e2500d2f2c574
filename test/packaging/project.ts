// A user's project: made by `npm init -y` outside the checkout, and worked in by an ordinary user.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { outputOf } from '../support/commands.js';
import { ROOT, type Environment } from '../support/processes.js';

const PATH = [dirname(process.execPath), '/usr/local/bin', '/usr/bin', '/bin'].join(delimiter);
const RUN = ['npx', '--no', 'collectives', 'run'];
const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

/** Prints `rank R of N on BACKEND: SUM`. Its annotation and its await both need the TS loader. */
export const APP = `
import { allreduce, init } from 'node-collectives';
const { rank, size, backend } = await init();
const data: Float32Array = Float32Array.of(1, 10).map((value) => value * (rank + 1));
await allreduce(data);
console.log(\`rank \${rank} of \${size} on \${backend}: \${data.join()}\`);
`;

export function expectTwoRanksSummed(output: string, backend = 'cpu'): void {
  const lines = output.match(/rank \d of .*/g)?.sort();
  expect(lines, output).toEqual([0, 1].map((rank) => `rank ${rank} of 2 on ${backend}: 3,30`));
}

/** Runs `npm pack` into a folder, and resolves to the tarball's path and the files in it. */
export async function pack(folder: string): Promise<{ tarball: string; files: string[] }> {
  const output = await outputOf(['npm', 'pack', '--silent', '--pack-destination', folder]);
  const tarball = join(folder, output.trim());
  return { tarball, files: await filesIn(tarball) };
}

export async function filesIn(tarball: string): Promise<string[]> {
  const listing = await outputOf(['tar', '--list', '--file', tarball]);
  return listing
    .trim()
    .split('\n')
    .map((path) => path.replace(/^package\//, ''));
}

export class Project {
  readonly folder: string;
  readonly installed: string;

  private constructor(readonly home: string) {
    this.folder = join(home, 'my app');
    this.installed = join(this.folder, 'node_modules', 'node-collectives');
  }

  /** `home` is a new folder, which becomes the user's. */
  static async create(home: string): Promise<Project> {
    const project = new Project(home);
    mkdirSync(project.folder, { recursive: true });
    writeFileSync(join(project.folder, 'app.ts'), APP);
    project.#handOver();
    await project.run(['npm', 'init', '-y']);
    return project;
  }

  /** Runs a command as the user, with none of the variables that `npm test` has set. */
  run(command: readonly string[], variables: Environment = {}): Promise<string> {
    const env = { PATH, HOME: this.home, npm_config_update_notifier: 'false', ...variables };
    const settings = Object.entries(env).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${value}`,
    );
    const user = isRoot
      ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups']
      : [];
    return outputOf([...user, 'env', '-i', ...settings, ...command], { cwd: this.folder });
  }

  install(source: string, flags: string[] = [], variables?: Environment): Promise<string> {
    return this.run(['npm', 'install', '--no-audit', '--no-fund', ...flags, source], variables);
  }

  /** Gives the user a copy of something that they may not be allowed to read where it is. */
  receive(from: string, name: string): string {
    const copy = join(this.home, name);
    cpSync(from, copy, { recursive: true, verbatimSymlinks: true });
    this.#handOver();
    return copy;
  }

  /** Copies our own dependencies in, so that installing us needs no registry. */
  async seedDependencies(): Promise<void> {
    const lock = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8')) as {
      packages: Record<string, { dev?: boolean }>;
    };
    for (const [path, { dev }] of Object.entries(lock.packages)) {
      if (path === '' || dev || !existsSync(join(ROOT, path))) continue;
      cpSync(join(ROOT, path), join(this.folder, path), { recursive: true });
    }
    this.#handOver();
    // npm would fetch again those whose commands are not linked.
    await this.run(['npm', 'rebuild', '--ignore-scripts']);
  }

  async expectAllreduceWorks(): Promise<void> {
    expectTwoRanksSummed(await this.run([...RUN, '-n', '2', 'app.ts']));
  }

  async expectBridgeBuilds(): Promise<void> {
    const sim = simEnvironment('bkcl');
    const sdk = this.receive(sim.STAND_IN_FOLDER ?? '', 'sdk');
    const core = this.receive(
      join(sim.STAND_IN_FOLDER ?? '', '../libstandin.so'),
      'lib/libstandin.so',
    );
    const host = this.receive(sim.COLLECTIVES_INTERNAL_SYSROOT ?? '', 'host');
    const cache = join(this.home, 'cache');
    const output = await this.run([...RUN, '--xpus', '0,1', 'app.ts'], {
      ...sim,
      PATH: join(host, 'bin') + delimiter + PATH,
      LD_LIBRARY_PATH: dirname(core),
      XDG_CACHE_HOME: cache,
      COLLECTIVES_BKCL_PATH: sdk,
      COLLECTIVES_INTERNAL_SYSROOT: host,
    });
    expectTwoRanksSummed(output, 'bkcl');
    expect(readdirSync(cache, { recursive: true })).toContainEqual(expect.stringMatching(/\.so$/));
  }

  #handOver(): void {
    if (isRoot) execFileSync('chown', ['-hR', `${NOBODY}:${NOBODY}`, this.home]);
  }
}
