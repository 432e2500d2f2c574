// The result of a check of the host, and the checks that all vendors share. The doctor prints every
// check. init() acts only on those that set `init`, and cites the others if it cannot get a card.
import { constants } from 'node:fs';
import { messageOf } from '../common/errors.js';
import { describeCards, type Inventory, type VisibleCards } from './cards.js';
import { exists, hostPath, inContainer, hasAccess } from './sysroot.js';
import type { Vendor } from './types.js';

export interface Remedy {
  fix: string;
  where: 'host' | 'container';
}

/** The result of one check. Unless its status is `ok`, it also says how to fix the fault. */
export interface Check extends Partial<Remedy> {
  name: string;
  /** `failed` is expected to stop a job, and `warning` only might. */
  status: 'ok' | 'warning' | 'failed';
  message: string;
  /** What init() does about it before loading the library. By default, it goes on. */
  init?: 'refuses' | 'warns';
}

export function passed(name: string, message: string): Check {
  return { name, status: 'ok', message };
}

export function warning(name: string, message: string, remedy: Remedy): Check {
  return { name, status: 'warning', message, ...remedy };
}

export function failed(name: string, message: string, remedy: Remedy): Check {
  return { name, status: 'failed', message, ...remedy };
}

/** Makes the remedy for a fault that only the host can fix, even if we run in a container. */
export function fixOnHost(fix: string): Remedy {
  return { fix, where: 'host' };
}

export const STUCK_CARD = fixOnHost(
  'look for a stuck card in dmesg, then reload the driver or reboot',
);

/** Makes the remedy for a fault that is fixed where this process runs, be it host or container. */
export function fixHere(fix: string, containerFix = fix): Remedy {
  return inContainer() ? { fix: containerFix, where: 'container' } : fixOnHost(fix);
}

/** The fix for a container that was started without these flags. */
export function restartWith(flags: string): string {
  return `start it with ${flags}, as "collectives container" does`;
}

export function describeRemedy({ fix, where }: Partial<Remedy>): string {
  return `Fix ${where === 'container' ? 'in the container' : 'on the host'}: ${fix}.`;
}

export function describeCheck(check: Check): string {
  return `${asSentence(check.message)} ${describeRemedy(check)}`;
}

export function asSentence(text: string): string {
  return text.trimEnd().replace(/\.?$/, '.');
}

export function canOpen(node: string): boolean {
  return hasAccess(hostPath(node), constants.R_OK | constants.W_OK);
}

/** Says that a host has no card of this vendor, and how that was found. */
export function noCardsFound({ title, deviceNodes }: Vendor, { source }: Inventory): string {
  const tool = typeof source === 'string' ? '' : `, and ${source.message}`;
  return `No ${title} card was found: there is no ${deviceNodes}${tool}.`;
}

/** The failed check of a host on which no card of this vendor was listed. */
export function checkNoCards(vendor: Vendor, inventory: Inventory): Check {
  const evidence = vendor.evidenceOfCards();
  const message = noCardsFound(vendor, inventory) + (evidence ? ` Yet ${evidence}.` : '');
  const remedy = fixHere(vendor.driverFix, restartWith("the cards' device nodes"));
  return failed('cards', message, remedy);
}

/** Checks that device nodes exist and can be opened. `driverFix` says how a host gets them. */
export function checkNodes(name: string, nodes: string[], driverFix: string): Check {
  const absent = nodes.filter((node) => !exists(node));
  if (absent.length > 0) {
    const flags = absent.map((node) => `--device ${node}`).join(' ');
    return failed(
      name,
      `There is no ${absent.join(' or ')}`,
      fixHere(driverFix, restartWith(flags)),
    );
  }
  const denied = nodes.filter((node) => !canOpen(node));
  if (denied.length === 0) return passed(name, `${abbreviate(nodes)} can be opened`);
  return failed(
    name,
    `This user may not read and write ${denied.join(', ')}`,
    fixOnHost(`as root, run chmod a+rw ${denied.join(' ')}, or add the user to the owning group`),
  );
}

function abbreviate(nodes: string[]): string {
  const sorted = [...nodes].sort();
  return nodes.length > 2 ? `${sorted[0]} and ${nodes.length - 1} more` : sorted.join(' and ');
}

/** A missing smi tool is only a warning, because the driver's files are enough to run a job. */
export function checkTool({ cards, source }: Inventory, tool: string): Check {
  if (typeof source === 'string') return passed('smi', `${source} lists ${describeCards(cards)}`);
  const remedies = {
    missing: fixHere(`put the ${tool} that comes with the driver on PATH`),
    unrelated: fixHere(`put the ${tool} that comes with the driver first on PATH`),
    unreadable: fixHere(`run ${tool} by itself, and mend what it reports`),
    hung: STUCK_CARD,
  };
  const message = `The cards were listed from their device nodes, because ${source.message}`;
  return warning('smi', message, remedies[source.kind]);
}

/** Checks the variables that hide and select cards. `read` throws if one of them is malformed. */
export function checkVisibility(read: () => (VisibleCards | undefined)[]): Check {
  const name = 'visibility';
  const remedy = fixHere('correct or unset that variable');
  try {
    const chosen = read().flatMap((each) => (each?.setting ? each : []));
    const empty = chosen.find(({ cards }) => cards.length === 0);
    if (empty) return failed(name, `${empty.setting} hides every card`, remedy);
    const effects = chosen.map(({ setting, cards }) => `${setting} gives ${describeCards(cards)}`);
    return passed(name, effects.join('; ') || 'No variable hides a card');
  } catch (error) {
    return failed(name, messageOf(error), remedy);
  }
}
