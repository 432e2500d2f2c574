// Describes the job at the head of a report: the software's versions, and where each rank ran.
import { hostname } from 'node:os';
import { addon } from '../../addon/index.js';
import type { Backend, Communicator } from '../../index.js';
import { versionOf } from '../../api/internals.js';
import { packageVersion } from '../../common/system.js';

export interface JobInfo {
  /** The version of this package. */
  version: string;
  node: string;
  backend: Backend;
  /** The backend's library, as it describes itself. */
  library: string;
  /** The instruction set that our own reduction kernels use. */
  kernels: string;
  ranks: { rank: number; host: string; device: { index: number; name: string } | null }[];
}

/** This is a collective call, so every rank must make it. */
export async function gatherJobInfo(communicator: Communicator): Promise<JobInfo> {
  const { rank, device, backend } = communicator;
  const card = device ? { index: device.index, name: device.name } : null;
  return {
    version: packageVersion(),
    node: process.versions.node,
    backend,
    library: versionOf(communicator),
    kernels: addon().kernels().active,
    ranks: await communicator.allgatherObject({ rank, host: hostname(), device: card }),
  };
}

export function describeJob({
  version,
  node,
  backend,
  library,
  kernels,
  ranks,
}: JobInfo): string[] {
  return [
    `node-collectives ${version}, Node ${node}, ${kernels} kernels`,
    `Backend ${backend}${library && `: ${library}`}`,
    ...ranks.map(
      ({ rank, host, device }) =>
        `  Rank ${rank} on ${host}${device ? `, card ${device.index} (${device.name})` : ''}`,
    ),
  ];
}
