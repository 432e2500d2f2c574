// The jobs that race: ours, and those of whichever peers are installed and chosen.
import { execFileSync } from 'node:child_process';
import { mkdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { root } from '../scripts/tools.mjs';
import { installedMpis, pytorch, systemMpich } from '../test/support/programs.mjs';
import { Job } from './job.mjs';
import { TUNINGS } from './tunings.mjs';

export const PEERS = ['openmpi', 'openmpi5', 'mpich5', 'tuned', 'gloo', 'floor'];

export const NODE_RANK = [process.execPath, join(root, 'bench/ranks/node.mjs')];

/** Builds a C file of bench/ranks as out/bench/`name`, unless that is up to date. */
export function compile(source, name, { compiler = 'cc', flags = [], env } = {}) {
  const [input, output] = [join(root, 'bench/ranks', source), join(root, 'out/bench', name)];
  if (!(statSync(output, { throwIfNoEntry: false })?.mtimeMs > statSync(input).mtimeMs)) {
    mkdirSync(dirname(output), { recursive: true });
    execFileSync(compiler, ['-O3', '-march=native', input, '-o', output, ...flags], {
      env: { ...process.env, ...env },
    });
  }
  return output;
}

function titleOf({ mpirun, family }) {
  const [version] = /\d+\.\d+(\.\d+)?/.exec(execFileSync(mpirun, ['--version'])) ?? [];
  return `${family === 'openmpi' ? 'Open MPI' : 'MPICH'} ${version ?? basename(mpirun)}`;
}

/** The MPICH of the operating system as a peer, or undefined. */
export function systemMpichPeer() {
  const mpi = systemMpich();
  return mpi?.mpicc && { ...mpi, title: titleOf(mpi) };
}

/** Encodes the request for a sample as the line of text that mpi.c reads. */
function encodeForC({ operation, inPlace, calls, batches, skew, input, expected }) {
  const patterns = [input, expected].flatMap((pieces) => [
    pieces.length,
    ...pieces.flatMap(({ bytes, tile }) => [bytes, tile]),
  ]);
  return [operation, Number(inPlace), calls, batches, skew, ...patterns].join(' ');
}

export class Contenders {
  #peers;
  #installed = installedMpis()
    .filter(({ mpicc }) => mpicc)
    .map((mpi) => ({ ...mpi, title: titleOf(mpi) }));

  constructor({ peers, bind }) {
    this.#peers = peers;
    this.bind = bind;
    /** The MPIs that race with their default settings. */
    this.mpis = this.#installed.filter(({ name }) => peers.includes(name));
  }

  /** Those of the chosen peers that cannot run here. */
  get missing() {
    const present = this.#installed.flatMap(({ name }) => [name, 'tuned', 'floor']);
    if (pytorch()) present.push('gloo');
    return this.#peers.filter((name) => !present.includes(name));
  }

  /** Our ranks, on `cpu` unless started by an `mpi`'s launcher. */
  ours({ mpi, env, ...options } = {}) {
    return new Job({
      title: 'node-collectives',
      program: () => NODE_RANK,
      launcher: mpi?.command(options.size ?? 2),
      env: { COLLECTIVES_BACKEND: mpi ? 'mpi' : 'cpu', ...mpi?.env, ...env },
      bind: this.bind,
      ...options,
    });
  }

  /** Our C program on one MPI. */
  inC(mpi, { env, ...options } = {}) {
    // Not every mpicc records in the program where its library is.
    const flags = [`-Wl,-rpath,${join(dirname(dirname(mpi.mpicc)), 'lib')}`];
    return new Job({
      title: mpi.title,
      program: () => [compile('mpi.c', mpi.name, { compiler: mpi.mpicc, flags, env: mpi.env })],
      launcher: mpi.command(options.size ?? 2),
      env: { ...mpi.env, ...env },
      encode: encodeForC,
      bind: this.bind,
      ...options,
    });
  }

  tuned() {
    if (!this.#peers.includes('tuned')) return [];
    return TUNINGS.flatMap(({ mpi: name, title, env }) => {
      const mpi = this.#installed.find((it) => it.name === name);
      return mpi ? [this.inC(mpi, { title: `${mpi.title}, ${title}`, env })] : [];
    });
  }

  /**
   * The memory floor: each rank only rewrites its own array. MPI is used just to start the ranks
   * and for the barriers between batches.
   */
  floor() {
    const [mpi] = this.#installed;
    return mpi && this.#peers.includes('floor')
      ? this.inC(mpi, { title: 'Memory floor' })
      : undefined;
  }

  gloo(options) {
    const torch = pytorch();
    if (!torch || !this.#peers.includes('gloo')) return undefined;
    return new Job({
      title: "PyTorch's Gloo",
      program: () => [torch.python, join(root, 'bench/ranks/gloo.py')],
      env: { ...torch.env, OMP_NUM_THREADS: '1' },
      bind: this.bind,
      ...options,
    });
  }
}
