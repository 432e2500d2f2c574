// `--bind`: divides the CPUs that the launcher may use among this host's ranks.
import { CollectiveError } from '../../common/errors.js';
import type { HostCard } from '../../vendors/cards.js';
import { numberedEntries, readText } from '../../vendors/sysroot.js';
import { printNotice } from './output.js';
import { statusField } from '../../common/procfs.js';
import { onPath } from './program.js';

const CPUS = '/sys/devices/system/cpu';

/**
 * For each rank, the words that go before its command. Node cannot set a child's affinity, and
 * taskset sets it before the rank has started any thread.
 */
export function bindingCommands(cards: readonly (HostCard | undefined)[]): string[][] {
  const taskset = onPath('taskset');
  const allowed = parseCpuList(statusField(process.pid, 'Cpus_allowed_list'));
  if (!taskset) {
    const message = '--bind needs taskset, which is not on PATH. Install util-linux';
    throw new CollectiveError('ERR_UNAVAILABLE', message);
  }
  if (allowed.length === 0) {
    const message = '--bind cannot tell which CPUs are allowed, as /proc/self/status does not say';
    throw new CollectiveError('ERR_UNAVAILABLE', message);
  }
  if (cards.length > allowed.length) {
    const counts = `${cards.length} ranks for ${allowed.length} CPU${allowed.length > 1 ? 's' : ''}`;
    void printNotice(`--bind has ${counts}, so some ranks share one`);
  }
  return divideCpus(allowed, cards).map((share) => [taskset, '-c', share.join()]);
}

/** Gives each rank CPUs near its card, unless that leaves some rank without a CPU of its own. */
export function divideCpus(
  allowed: readonly number[],
  cards: readonly (HostCard | undefined)[],
): number[][] {
  const pools = cards.map((card) => {
    const near = card?.busId && readText(`/sys/bus/pci/devices/${card.busId}/local_cpulist`);
    return (near ? parseCpuList(near).filter((cpu) => allowed.includes(cpu)) : allowed).join();
  });
  const divided = new Map(
    [...new Set(pools)].map((pool) => {
      const ranks = pools.filter((other) => other === pool).length;
      return [pool, divideEvenly(parseCpuList(pool), ranks)];
    }),
  );
  const shares = pools.map((pool) => divided.get(pool)!.shift()!);
  const used = shares.flat();
  const isSound = shares.every(({ length }) => length > 0) && new Set(used).size === used.length;
  return isSound ? shares : divideEvenly(allowed, cards.length);
}

/** The hardware threads of one core stay together as long as there is a core for every rank. */
function divideEvenly(cpus: readonly number[], ranks: number): number[][] {
  const cores = coresOf(cpus);
  const units = cores.length >= ranks ? cores : cores.flat().map((cpu) => [cpu]);
  const start = (rank: number) => Math.floor((rank * units.length) / ranks);
  return Array.from({ length: ranks }, (_, rank) =>
    units.slice(start(rank), Math.max(start(rank + 1), start(rank) + 1)).flat(),
  );
}

/** Groups CPUs by core, in order of NUMA node. Some hosts number their sockets' CPUs in turns. */
function coresOf(cpus: readonly number[]): number[][] {
  const cores = new Map<string, { node: number; threads: number[] }>();
  for (const cpu of cpus) {
    const key = readText(`${CPUS}/cpu${cpu}/topology/thread_siblings_list`) ?? String(cpu);
    const [node = 0] = numberedEntries(`${CPUS}/cpu${cpu}`, 'node');
    cores.set(key, { node, threads: [...(cores.get(key)?.threads ?? []), cpu] });
  }
  return [...cores.values()].sort((a, b) => a.node - b.node).map(({ threads }) => threads);
}

/** Reads a list as the kernel writes it, such as `0-3,8`. */
export function parseCpuList(text = ''): number[] {
  return [...text.matchAll(/(\d+)(?:-(\d+))?/g)].flatMap(([, first, last = first]) =>
    Array.from({ length: Number(last) - Number(first) + 1 }, (_, step) => Number(first) + step),
  );
}
