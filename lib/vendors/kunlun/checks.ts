// Checks that a host has what BKCL needs, without loading the library.
import type { HostCard, Inventory } from '../cards.js';
import { canOpen, checkNodes, checkTool, checkVisibility, type Check } from '../checks.js';
import { failed, fixHere, passed, restartWith, warning } from '../checks.js';
import { kunlunNodes } from './index.js';
import { exists } from '../sysroot.js';
import { assignedCards, visibilityVariables, visibleCards } from './cards.js';

export const DRIVER_FIX = 'install the Kunlun driver, or load it as root with modprobe kunlun';
export const CONTROL_NODE = '/dev/xpuctrl';

export function evidenceOfCards(): string | undefined {
  return [CONTROL_NODE, '/proc/kunlun'].filter(exists).map((path) => `${path} exists`)[0];
}

export function checkHost(inventory: Inventory): Check[] {
  const { cards } = inventory;
  return [
    checkTool(inventory, 'xpu-smi'),
    checkNodes('control-node', [CONTROL_NODE], DRIVER_FIX),
    checkCardNodes(cards),
    checkVariables(cards),
    checkHangSettings(),
  ];
}

/** A node's number need not be its card's index, so we can only compare how many there are. */
function checkCardNodes(cards: HostCard[]): Check {
  const name = 'card-nodes';
  const nodes = kunlunNodes().map((minor) => `/dev/xpu${minor}`);
  if (nodes.length < cards.length) {
    return failed(
      name,
      `There are device nodes /dev/xpuN for ${nodes.length} of the ${cards.length} cards`,
      fixHere(DRIVER_FIX, restartWith("--device for each of the host's /dev/xpuN")),
    );
  }
  // A scheduler may deny access to the cards that it has not granted, so it is enough that one node
  // can be opened for each card listed.
  const open = nodes.filter(canOpen);
  return checkNodes(name, open.length < cards.length ? nodes : open, DRIVER_FIX);
}

function checkVariables(cards: HostCard[]): Check {
  const check = checkVisibility(() => [visibleCards(cards), assignedCards(cards)]);
  const variables = visibilityVariables(cards);
  const lists = new Set(variables.map((name) => process.env[name]?.replace(/\s/g, '')));
  if (check.status !== 'ok' || lists.size <= 1) return check;
  const settings = variables.map((name) => `${name}=${process.env[name]}`).join(' and ');
  return warning(
    check.name,
    `${settings} disagree, so the runtime may number the cards differently from this package`,
    fixHere('give them the same value, or set only one'),
  );
}

function checkHangSettings(): Check {
  const name = 'hang-settings';
  const value = process.env.XPU_EVENT_KL3_ENABLE?.trim();
  if (!value || value === '0') return passed(name, 'XPU_EVENT_KL3_ENABLE is off');
  const message = `XPU_EVENT_KL3_ENABLE=${value} is known to hang the runtime on P800 cards`;
  return { ...warning(name, message, fixHere('unset XPU_EVENT_KL3_ENABLE')), init: 'warns' };
}
