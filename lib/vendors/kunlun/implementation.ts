// Gathers this folder's functions for the registry, and builds the options of `docker run` that
// give a container some Kunlun cards.
import { deviceOption, envOption, RDMA_NODES, UNLIMITED_MEMLOCK, USUAL_CARDS } from '../docker.js';
import { exists } from '../sysroot.js';
import type { ContainerRequest, VendorImplementation } from '../types.js';
import { assignedCards, listCards, numberOf } from './cards.js';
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
  settingVariables: /^(BKCL|XCCL|XPU|XPULINK|XPURT)_|^CUDA_DEVICE_MAX_CONNECTIONS$/,
  // CUDA_DEVICE_ORDER would change which cards the container's XPU_VISIBLE_DEVICES names.
  hostVariables:
    /^((XPU|XPULINK|CUDA)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|FLAGS_selected_xpus|KUNLUN_HOME)$/,
  deviceNodes: '/dev/xpuN',
  driverFix: DRIVER_FIX,
  evidenceOfCards,
  checkHost,
  findLibrary: async () => (await import('./library.js')).findLibrary(),
};

/**
 * BKCL can fail to join in a container that has only some of the nodes, such as /dev/xpu4 to
 * /dev/xpu7. So the container gets them all, and a variable hides the other cards.
 */
function dockerOptions({ cards, isWhole, inventory }: ContainerRequest): string[] {
  const indices = cards.map((card) => card.index);
  const minors = inventory ? kunlunNodes() : [...new Set([...USUAL_CARDS, ...indices])];
  return [
    ...[...minors.map((minor) => `/dev/xpu${minor}`), CONTROL_NODE].flatMap(deviceOption),
    ...(exists(RDMA_NODES) ? [...deviceOption(RDMA_NODES), ...UNLIMITED_MEMLOCK] : []),
    ...(isWhole ? [] : envOption('XPU_VISIBLE_DEVICES', indices.join(','))),
    ...['--shm-size', '256gb'],
  ];
}
