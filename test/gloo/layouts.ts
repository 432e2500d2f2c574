// Jobs on the gloo backend. A layout has a letter for each rank, which names its host.
import type { Options } from 'node-collectives';
import type { Network } from '../hosts/network.js';
import type { JobOptions } from '../support/job.js';

const COLLECTIVES_TOKEN = 'a secret that all test hosts know';

export const countHosts = (layout: string) => new Set(layout).size;

export const hostIndexOf = (layout: string, rank: number) =>
  layout.charCodeAt(rank) - 'a'.charCodeAt(0);

/** The hosts differ only in name, and reach each other over loopback. This needs no privileges. */
export function onNamedHosts(layout: string, options?: Options): JobOptions {
  return {
    options: { backend: 'gloo', ...options },
    env: (rank) => ({ COLLECTIVES_TOKEN, COLLECTIVES_INTERNAL_HOST: layout[rank] }),
  };
}

/** It names no backend, so `auto` must choose. Rank 0 must be on host a. */
export function onNetwork({ hosts }: Network, layout: string, options?: Options): JobOptions {
  return {
    options,
    prefix: (rank) => hosts[hostIndexOf(layout, rank)]!.prefix,
    env: { COLLECTIVES_TOKEN, MASTER_ADDR: hosts[0].name },
  };
}
