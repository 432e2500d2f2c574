// Gathers this folder's functions for the registry, and builds the options of `docker run` that
// give a container some Gaudi cards.
import { deviceOption, envOption, RDMA_NODES, UNLIMITED_MEMLOCK } from '../docker.js';
import { exists } from '../sysroot.js';
import type { ContainerRequest, VendorImplementation } from '../types.js';
import { accelNodes, assignedCards, listCards, numberOf } from './cards.js';
import { rankVariables, verbsNodes, visibleCards } from './cards.js';
import { checkHost, checkLayout, evidenceOfCards } from './checks.js';
import { networkOptions } from './network.js';
import { DRIVER_FIX } from './rdma.js';

export const implementation: VendorImplementation = {
  listCards,
  visibleCards,
  assignedCards,
  numberOf,
  rankVariables,
  dockerOptions,
  // FI_ variables belong to libfabric, through which HCCL uses the host's own network adapters.
  settingVariables:
    /^(HABANA|HCCL|HCL|SCAL|FI|RDMAV|LOG_LEVEL)_|^ENABLE_(CONSOLE|EXPERIMENTAL_FLAGS)$/,
  hostVariables:
    /^(HABANA_(VISIBLE_\w+|LOGS|RUNTIME_ERROR)|HCL_\w+_FILE|HLS_\w+|RDMA_CORE_LIB|GC_KERNEL_PATH)$/,
  deviceNodes: 'Gaudi in /dev/accel',
  driverFix: DRIVER_FIX,
  evidenceOfCards,
  checkHost,
  checkLayout,
  findLibrary: async (cards) => (await import('./library.js')).findLibrary(cards),
};

/**
 * The device nodes and HABANA_VISIBLE_DEVICES are made from one list, because HCL crashes in a
 * container in which the two disagree (see exposure.ts).
 */
function dockerOptions(request: ContainerRequest): string[] {
  const { cards, isWhole, inventory, asRoot, privileged, note } = request;
  const minors = cards.map((card) => card.minor ?? card.index);
  // A privileged container has every node, and the runtime must be told of each one that it has.
  const hasEveryNode = isWhole || privileged;
  const nodes = hasEveryNode
    ? ['/dev/accel', RDMA_NODES]
    : [...minors.flatMap(accelNodes), ...(inventory ? minors.flatMap(verbsNodes) : [RDMA_NODES])];
  const absent = inventory ? nodes.filter((node) => !exists(node)) : [];
  if (absent.length > 0) note(`There is no ${absent.join(' or ')}. Run "collectives doctor".`);
  return [
    '--runtime=habana',
    ...nodes.filter((node) => !absent.includes(node)).flatMap(deviceOption),
    ...envOption('HABANA_VISIBLE_DEVICES', hasEveryNode ? 'all' : minors.join(',')),
    ...(privileged && !isWhole
      ? envOption('HABANA_VISIBLE_MODULES', cards.map(numberOf).join(','))
      : []),
    // The image's own log folder can be written only by root.
    ...(asRoot ? [] : envOption('HABANA_LOGS', '/tmp/habana_logs')),
    ...networkOptions(request),
    ...UNLIMITED_MEMLOCK,
    ...['--ipc', 'host'],
  ];
}
