// Jobs across the two hosts of a test network, and what they must do.
import type { Options } from 'node-collectives';
import { expect, onTestFinished } from 'vitest';
import type { Mpi } from '../mpi/launcher.js';
import { simEnvironment } from '../sim/index.mjs';
import { startJob, type Job, type JobOptions } from '../support/job.js';
import { INTERFACE, type Network } from './network.js';

const PER_HOST = 2;
const SIZE = 2 * PER_HOST;

/** Starts a job under mpirun. It names no backend, so `auto` must see that the hosts differ. */
export async function startUnderMpirun(
  network: Network,
  mpi: Mpi,
  options?: Options,
  perHost = PER_HOST,
): Promise<Job> {
  const size = 2 * perHost;
  const { hosts, remoteShell, folder } = network;
  const slots = hosts.map(({ name }) => `${name}:${perHost}`).join();
  const flags =
    mpi.family === 'openmpi'
      ? ['--host', slots, '--bind-to', 'none']
      : ['-hosts', slots, '-launcher', 'rsh', '-launcher-exec', remoteShell, '-iface', INTERFACE];
  const job = await startJob(size, {
    launcher: [...hosts[0].prefix, mpi.mpirun, ...flags, '-n', String(size)],
    options,
    env: {
      ...mpi.env,
      TMPDIR: folder,
      OMPI_MCA_plm_rsh_agent: remoteShell,
      PRTE_MCA_plm_ssh_agent: remoteShell,
      OMPI_MCA_btl_tcp_if_include: INTERFACE,
      OMPI_MCA_oob_tcp_if_include: INTERFACE,
      OMPI_MCA_btl_vader_backing_directory: folder,
      OMPI_MCA_mpi_yield_when_idle: '1',
      UCX_NET_DEVICES: INTERFACE,
      // Otherwise UCX would notice that the hosts share a kernel, and bypass the link.
      UCX_TLS: 'tcp,self',
      FI_TCP_IFACE: INTERFACE,
    },
  });
  // This must run before the job's own clean-up, which waits for every process that holds the
  // launcher's output open.
  onTestFinished(() => hosts.forEach((host) => host.halt()));
  return job;
}

/**
 * Starts a job as a scheduler would, by setting RANK and WORLD_SIZE. Rank 0's host is given by
 * name.
 */
export function startByVariables(
  { hosts }: Network,
  vendor?: 'bkcl' | 'hccl',
  options?: JobOptions,
): Promise<Job> {
  const hostOf = (rank: number) => hosts[rank < PER_HOST ? 0 : 1];
  return startJob(SIZE, {
    prefix: (rank) => hostOf(rank).prefix,
    env: (rank) => ({
      ...(vendor && simEnvironment(vendor, { host: hostOf(rank).name })),
      MASTER_ADDR: hosts[0].name,
      COLLECTIVES_TOKEN: 'a secret that both test hosts know',
    }),
    ...options,
  });
}

export async function expectToWork(job: Job, backend: string): Promise<void> {
  const seen = await job.run(async ({ communicator, rank, require }) => {
    const { backend, localRank, localSize } = communicator;
    const data = Float32Array.from({ length: 100_000 }, (_, index) => index + rank);
    await communicator.allreduce(data);
    const across = await communicator.split({ color: localRank });
    return {
      place: { backend, localRank, localSize },
      wrong: data.findIndex((sum, index) => sum !== 4 * index + 6),
      names: await communicator.allgatherObject(require('node:os').hostname()),
      across: await across?.allreduce(rank + 1, { op: 'prod' }),
    };
  });
  expect(seen).toEqual(
    job.ranks.map(({ rank }) => ({
      place: { backend, localRank: rank % PER_HOST, localSize: PER_HOST },
      wrong: -1,
      names: ['alpha', 'alpha', 'beta', 'beta'],
      across: rank % PER_HOST === 0 ? 1 * 3 : 2 * 4,
    })),
  );
}

/** Cuts the link under a stream of calls. Says how each rank failed, and when the last one did. */
export async function cutDuringCalls(network: Network, job: Job) {
  await job.run(async ({ communicator, state, failureOf }) => {
    const data = new Float32Array(2 ** 16);
    await communicator.allreduce(data);
    state.failure = failureOf(async () => {
      for (;;) await communicator.allreduce(data);
    });
  });
  network.cut();
  const start = performance.now();
  const codes = await job.run(
    async ({ state }) => ((await state.failure) as { code: string }).code,
  );
  return { codes, milliseconds: performance.now() - start };
}
