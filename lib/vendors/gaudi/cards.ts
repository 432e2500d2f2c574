// Lists Gaudi cards, and reads and writes the variables that hide and select them.
import { CollectiveError } from '../../common/errors.js';
import {
  byIndex,
  byModule,
  cardsNamedBy,
  type HostCard,
  type Inventory,
  type VisibleCards,
} from '../cards.js';
import { gaudiNodes } from './index.js';
import { busIdOf, bytesOf, integerOf, listedNothing, runTool, textOf } from '../smi.js';
import { namesIn, readText } from '../sysroot.js';

const QUERY = 'index,module_id,bus_id,name,driver_version,memory.total';

export async function listCards(): Promise<Inventory> {
  const exposed = gaudiNodes().map(readSysfs);
  const output = await runTool('hl-smi', ['-Q', QUERY, '-f', 'csv,noheader']);
  const listed = output.lines.flatMap((line) => readRow(line, exposed));
  if (listed.length > 0) return { cards: byIndex(listed), source: 'hl-smi' };
  return { cards: exposed, source: listedNothing('hl-smi', output) };
}

function deviceFolder(minor: number): string {
  return `/sys/class/accel/accel${minor}/device`;
}

function readSysfs(minor: number): HostCard {
  const read = (name: string) => readText(`${deviceFolder(minor)}/${name}`);
  return {
    index: minor,
    name: read('device_type') ?? 'Gaudi',
    busId: busIdOf(read('pci_addr')),
    driver: readText('/sys/module/habanalabs/version'),
    moduleId: integerOf(read('module_id')),
    minor,
  };
}

function readRow(line: string, exposed: HostCard[]): HostCard[] {
  const cells = line.split(',').map((cell) => cell.trim());
  const index = integerOf(cells[0]);
  const [, moduleId, bus, name, driver, memory] = cells;
  const busId = busIdOf(bus);
  // Only a bus id tells a row from a warning, which may also start with a number and have commas.
  if (index === undefined || bus === undefined || (!busId && textOf(bus))) return [];
  // A container with only some of the cards keeps the names of their nodes, but hl-smi may number
  // them afresh. So a card is matched to its node by bus id where both are known.
  const node = exposed.find((card) =>
    busId && card.busId ? card.busId === busId : card.minor === index,
  );
  return [
    {
      index,
      name: textOf(name) ?? node?.name ?? 'Gaudi',
      busId: busId ?? node?.busId,
      memory: bytesOf(memory),
      driver: textOf(driver) ?? node?.driver,
      moduleId: integerOf(moduleId) ?? node?.moduleId,
      minor: node?.minor,
    },
  ];
}

/** The two device nodes through which a card is driven. */
export function accelNodes(minor: number): string[] {
  return [`/dev/accel/accel${minor}`, `/dev/accel/accel_controlD${minor}`];
}

/** A card's RDMA node, if the driver has made one. */
export function verbsNodes(minor: number): string[] {
  const names = namesIn(`${deviceFolder(minor)}/infiniband_verbs`);
  return names.map((name) => `/dev/infiniband/${name}`);
}

export function visibleCards(cards: HostCard[]): VisibleCards {
  const exposed = cards.filter((card) => card.minor !== undefined);
  return modulesNamedBy('HABANA_VISIBLE_MODULES', exposed) ?? { cards: byModule(exposed) };
}

export function assignedCards(cards: HostCard[]): VisibleCards | undefined {
  return modulesNamedBy('HLS_MODULE_ID', cards);
}

function modulesNamedBy(variable: string, cards: HostCard[]): VisibleCards | undefined {
  if (!process.env[variable]?.trim()) return undefined;
  return cardsNamedBy(variable, cards, 'module', (card) => card.moduleId);
}

/** Synapse acquires a card by its module id, not by its index. */
export function numberOf({ index, moduleId }: HostCard): number {
  if (moduleId !== undefined) return moduleId;
  throw new CollectiveError(
    'ERR_UNAVAILABLE',
    `Neither hl-smi nor /sys/class/accel gives the module id of Gaudi card ${index}, by which it ` +
      'is acquired. Run "collectives doctor" to check the driver.',
  );
}

export function rankVariables(card: HostCard, job: HostCard[]): Record<string, string> {
  return {
    HLS_MODULE_ID: String(numberOf(card)),
    HABANA_VISIBLE_MODULES: job.map(numberOf).join(','),
  };
}
