// Gathers this folder's functions for the registry, and builds the options of `docker run` that
// give a container some Kunlun cards.
import { deviceOption, envOption, RDMA_NODES, UNLIMITED_MEMLOCK } from '../docker.js';
import { exists } from '../sysroot.js';
import type { ContainerRequest, VendorImplementation } from '../types.js';
import { assignedCards, listCards, minorsByBusId, numberOf } from './cards.js';
import { rankVariables, visibleCards } from './cards.js';
import { checkHost, CONTROL_NODE, DRIVER_FIX, evidenceOfCards } from './checks.js';
import { kunlunNodes } from './index.js';

export const implementation: VendorImplementation = {
  listCards,
  visibleCards,
  assignedCards,
  numberOf,
  rankVariables,
  dockerOptions,
  deviceNodes: '/dev/xpuN',
  driverFix: DRIVER_FIX,
  evidenceOfCards,
  checkHost,
  findLibrary: async () => (await import('./library.js')).findLibrary(),
};

async function dockerOptions(request: ContainerRequest): Promise<string[]> {
  const { cards, isWhole, privileged } = request;
  const nodes = (await minorsOf(request)).map((minor) => `/dev/xpu${minor}`);
  // A privileged container has every node, so there a variable has to do the hiding.
  const indices = cards.map((card) => card.index).join(',');
  return [
    ...[...nodes, CONTROL_NODE].flatMap(deviceOption),
    ...(exists(RDMA_NODES) ? [...deviceOption(RDMA_NODES), ...UNLIMITED_MEMLOCK] : []),
    ...(privileged && !isWhole ? envOption('XPU_VISIBLE_DEVICES', indices) : []),
    ...['--shm-size', '256gb'],
  ];
}

/** The N of each card's /dev/xpuN. */
async function minorsOf({ cards, isWhole, inventory, note }: ContainerRequest): Promise<number[]> {
  if (!inventory) return cards.map((card) => card.index);
  const nodes = kunlunNodes();
  if (isWhole && nodes.length === cards.length) return nodes;
  const known = await minorsByBusId(inventory);
  return cards.map((card) => {
    const minor = known.get(card.busId ?? '');
    if (minor !== undefined) return minor;
    const guess = nodes[inventory.cards.indexOf(card)] ?? card.index;
    note(`xpu-smi does not give the node of card ${card.index}, so /dev/xpu${guess} is assumed.`);
    return guess;
  });
}
