// Checks that a host has what HCCL needs, without loading the library.
import { constants, existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { describeCards, type HostCard, type Inventory } from '../cards.js';
import { canOpen, checkNodes, checkTool, checkVisibility, type Check } from '../checks.js';
import { failed, fixHere, passed, restartWith, STUCK_CARD, warning } from '../checks.js';
import { gaudiNodes, HABANA_PCI_VENDOR } from './index.js';
import { inContainer, namesIn, hasAccess, readText } from '../sysroot.js';
import { accelNodes, assignedCards, visibleCards } from './cards.js';
import { checkExposure } from './exposure.js';
import { checkNetworkFile } from './network.js';
import { checkRdma, DRIVER_FIX } from './rdma.js';

const PCIE_MODEL = /^HL-?(288|338)/i;
const MODULES_PER_GROUP = 4;

export function evidenceOfCards(): string | undefined {
  const folder = '/sys/bus/pci/devices';
  const busId = namesIn(folder).find(
    (name) => readText(`${folder}/${name}/vendor`) === HABANA_PCI_VENDOR,
  );
  return busId && `there is one on the PCI bus at ${busId}`;
}

export function checkHost(inventory: Inventory, used: HostCard[]): Check[] {
  const { cards } = inventory;
  const exposed = used.filter((card) => card.minor !== undefined);
  return [
    checkListing(inventory),
    checkCardNodes(cards, exposed),
    checkVisibility(() => [visibleCards(cards), assignedCards(cards)]),
    ...(exposed.length > 0 ? [...checkExposure(exposed), ...checkRdma(exposed)] : []),
    checkNetworkFile(),
    checkLogs(),
    checkLockedMemory(),
  ];
}

/**
 * PCIe cards are wired in two groups, and HCL treats each as a host: it finds a rank's group by
 * dividing the rank by the size of its own. It does not notice if the ranks are laid out otherwise.
 */
export function checkLayout(job: HostCard[]): Check[] {
  if (!job.some(({ name }) => PCIE_MODEL.test(name))) return [];
  const modules = job.flatMap(({ moduleId }) => moduleId ?? []);
  const groups = modules.map((module) => Math.floor(module / MODULES_PER_GROUP));
  const each = groups.length / new Set(groups).size;
  const isRegular = groups.every((group, rank) => groups.indexOf(group) === rank - (rank % each));
  if (isRegular) return [];
  const message =
    `This host's ranks take modules ${modules.join(',')}, but its PCIe cards form two groups, ` +
    'modules 0-3 and 4-7, and HCCL needs consecutive ranks and equally many in each group it uses';
  const remedy = fixHere('choose such cards with --hpus or HABANA_VISIBLE_MODULES');
  return [{ ...failed('card-groups', message, remedy), init: 'refuses' }];
}

/** hl-smi may leave out a faulty card, which is then never used, so its node gets a warning. */
function checkListing(inventory: Inventory): Check {
  const check = checkTool(inventory, 'hl-smi');
  const unlisted = gaudiNodes()
    .filter((minor) => !inventory.cards.some((card) => card.minor === minor))
    .map((minor) => `/dev/accel/accel${minor}`)
    .filter(canOpen);
  if (unlisted.length === 0) return check;
  const message = `${check.message}, but no card for ${unlisted.join(' or ')}`;
  return warning(check.name, message, STUCK_CARD);
}

function checkCardNodes(cards: HostCard[], exposed: HostCard[]): Check {
  const name = 'card-nodes';
  const lacking = cards.filter((card) => card.minor === undefined);
  // A container is often given only some of the cards, so there a missing node is no fault.
  if (exposed.length === 0 || (lacking.length > 0 && !inContainer())) {
    return failed(
      name,
      `/dev/accel has no node for ${describeCards(lacking)}`,
      fixHere(DRIVER_FIX, restartWith('--runtime=habana and HABANA_VISIBLE_DEVICES')),
    );
  }
  const nodes = exposed.flatMap(({ minor }) => (minor === undefined ? [] : accelNodes(minor)));
  return checkNodes(name, nodes, DRIVER_FIX);
}

function checkLogs(): Check {
  const name = 'logs';
  const { HABANA_LOGS, HOME } = process.env;
  const remedy = fixHere(
    'set HABANA_LOGS to a folder that this user can write, such as /tmp/habana',
  );
  const folder = HABANA_LOGS ?? (HOME && join(HOME, '.habana_logs'));
  if (!folder) return failed(name, 'Neither HABANA_LOGS nor HOME names a folder for logs', remedy);
  if (canWriteIn(resolve(folder))) return passed(name, `${folder} is writable`);
  return failed(name, `Synapse and hl-smi cannot write their logs in ${folder}`, remedy);
}

/** Whether files can be written in this folder, or the folder can be created if it is missing. */
function canWriteIn(folder: string): boolean {
  if (!existsSync(folder)) return canWriteIn(dirname(folder));
  return statSync(folder).isDirectory() && hasAccess(folder, constants.W_OK | constants.X_OK);
}

/**
 * A limit is only a warning: we cannot tell how much a job locks, and privileged processes are
 * exempt.
 */
function checkLockedMemory(): Check {
  const name = 'locked-memory';
  const [, bytes] = /^Max locked memory\s+(\d+)/m.exec(readText('/proc/self/limits') ?? '') ?? [];
  if (bytes === undefined) return passed(name, 'No limit on locked memory was found');
  return warning(
    name,
    `Locked memory is limited to ${Math.floor(Number(bytes) / 1024)} KiB, which RDMA may exhaust`,
    fixHere(
      'set memlock to unlimited in /etc/security/limits.conf, and log in again',
      restartWith('--ulimit memlock=-1:-1'),
    ),
  );
}
