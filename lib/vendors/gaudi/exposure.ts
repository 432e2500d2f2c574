// Detects a known crash. Habana's container runtime writes macAddrInfo.json for the cards that
// HABANA_VISIBLE_DEVICES names. If the container exposes more cards than that and a job acquires
// one of them, HCL (the library beneath HCCL) does not find it in the file and crashes.
import { readFileSync } from 'node:fs';
import { describeCards, type HostCard } from '../cards.js';
import { failed, fixHere, fixOnHost, passed, warning, type Check } from '../checks.js';
import { hostPath } from '../sysroot.js';

const MAC_FILE = '/etc/habanalabs/macAddrInfo.json';
const CRASH = 'crash with a segmentation fault in getMacInfo';
const RESTART =
  'start it with HABANA_VISIBLE_DEVICES naming every card that it exposes, ' +
  'as "collectives container" does';

interface MacFile {
  path: string;
  /** The cards that the file lists, or undefined if it is malformed. */
  busIds?: unknown[];
}

/** Checks the `cards` that a job may acquire. */
export function checkExposure(cards: HostCard[]): Check[] {
  const file = readMacFile();
  return [checkVisibleDevices(cards, file), checkMacFile(cards, file), ...checkRuntimeError()];
}

/** A file that cannot be read is no fault, because HCL then asks the driver instead. */
function readMacFile(): MacFile | undefined {
  const chosen = process.env.HCL_MAC_INFO_FILE;
  const path = chosen ?? MAC_FILE;
  try {
    return { path, busIds: busIdsIn(readFileSync(chosen ?? hostPath(MAC_FILE), 'utf8')) };
  } catch {
    return undefined;
  }
}

function busIdsIn(text: string): unknown[] | undefined {
  try {
    const file = JSON.parse(text.trim()) as { MAC_ADDR_INFO: { PCI_ID?: unknown }[] };
    return file.MAC_ADDR_INFO.map((entry) => entry.PCI_ID);
  } catch {
    return undefined;
  }
}

/**
 * Returns the cards that HABANA_VISIBLE_DEVICES leaves out. It lists the N of /dev/accel/accelN.
 */
function omittedCards(cards: HostCard[]): HostCard[] {
  const value = process.env.HABANA_VISIBLE_DEVICES?.trim();
  if (!value || value === 'all') return [];
  const named = value.split(',').map((item) => item.trim());
  return cards.filter((card) => !named.includes(String(card.minor)));
}

function setting(): string {
  return `HABANA_VISIBLE_DEVICES=${process.env.HABANA_VISIBLE_DEVICES}`;
}

function checkVisibleDevices(cards: HostCard[], file?: MacFile): Check {
  const name = 'visible-devices';
  const extra = omittedCards(cards);
  if (extra.length === 0) return passed(name, 'HABANA_VISIBLE_DEVICES leaves out no exposed card');
  const message = `${setting()} leaves out ${describeCards(extra)}, which a job can still take`;
  const remedy = fixHere(
    'unset it, and choose cards with --hpus or HABANA_VISIBLE_MODULES',
    RESTART,
  );
  const harmless = extra.every((card) => file?.busIds?.includes(card.busId));
  return { ...(harmless ? warning : failed)(name, message, remedy), init: 'warns' };
}

function checkMacFile(cards: HostCard[], file?: MacFile): Check {
  const name = 'mac-info';
  if (!file) return passed(name, 'There is no macAddrInfo.json to read, so HCL asks the driver');
  const { path, busIds } = file;
  const fatal = (message: string): Check => ({
    ...failed(name, message, fixHere(`correct or remove ${path}`, RESTART)),
    init: 'refuses',
  });
  if (!busIds) return fatal(`${path} holds no MAC_ADDR_INFO list in JSON, so HCL would ${CRASH}`);

  // A card whose bus id is unknown cannot be looked up in the file. The file is made from
  // HABANA_VISIBLE_DEVICES, so for such a card we consult the variable instead.
  const extra = omittedCards(cards);
  const absent = cards.filter((card) =>
    card.busId ? !busIds.includes(card.busId) : extra.includes(card),
  );
  if (absent.length === 0) return passed(name, `${path} lists ${describeCards(cards)}`);
  const cause = extra.length > 0 ? ` More cards are exposed than ${setting()} names.` : '';
  return fatal(
    `${path} does not list ${describeCards(absent)}, and acquiring an unlisted card makes HCL ` +
      `${CRASH}.${cause}`,
  );
}

/**
 * Habana's runtime starts the container even if its own set-up fails, and leaves the error here.
 */
function checkRuntimeError(): Check[] {
  const runtimeError = process.env.HABANA_RUNTIME_ERROR;
  if (!runtimeError) return [];
  const message = `Habana's container runtime reported ${runtimeError}`;
  return [
    warning('container-runtime', message, fixOnHost('mend that, and start the container again')),
  ];
}
