// The options of `docker run` that give a container some cards. Both the devices and the variables
// come from one list, because a Gaudi container in which they disagree crashes.
import { findCards, parseCardList } from '../../vendors/card-list.js';
import { assumedCard, type HostCard, type Inventory } from '../../vendors/cards.js';
import { accelNodes, numberOf as moduleOf, verbsNodes } from '../../vendors/gaudi/cards.js';
import { minorsByBusId } from '../../vendors/kunlun/cards.js';
import { CONTROL_NODE } from '../../vendors/kunlun/checks.js';
import { MAKERS } from '../../vendors/registry.js';
import { kunlunNodes, type CardBackend } from '../../vendors/presence.js';
import { exists } from '../../vendors/sysroot.js';

export interface CardFlags {
  asRoot?: boolean;
  dryRun?: boolean;
  privileged?: boolean;
}

interface Selection {
  cards: HostCard[];
  /** Whether they are all that the host has. */
  isWhole: boolean;
  /** Undefined if the cards are taken on trust. */
  inventory?: Inventory;
}

const USUAL_CARDS = [0, 1, 2, 3, 4, 5, 6, 7];
const RDMA_NODES = '/dev/infiniband';
const UNLIMITED_LOCKING = ['--ulimit', 'memlock=-1:-1'];

const device = (node: string) => ['--device', node];
const variable = (name: string, value: string) => ['--env', `${name}=${value}`];
const note = (text: string) => console.error(`collectives: ${text}`);

export async function cardOptions(
  backend: CardBackend,
  list: string,
  flags: CardFlags,
): Promise<string[]> {
  const selection = await select(backend, list, flags);
  return backend === 'bkcl' ? kunlunOptions(selection, flags) : gaudiOptions(selection, flags);
}

async function select(backend: CardBackend, list: string, flags: CardFlags): Promise<Selection> {
  const indices = parseCardList(list);
  const inventory = await MAKERS[backend].listCards();
  if (inventory.cards.length > 0 || !flags.dryRun) {
    const cards = findCards(backend, inventory, indices);
    return { cards, isWhole: cards.length === inventory.cards.length, inventory };
  }
  const isWhole = indices === 'all';
  const guess = isWhole ? '"all" is taken to be 0-7' : 'the numbers are taken as typed';
  note(`This host has no ${MAKERS[backend].title} card, so ${guess}.`);
  return { cards: (isWhole ? USUAL_CARDS : indices).map(assumedCard), isWhole };
}

async function kunlunOptions(selection: Selection, { privileged }: CardFlags): Promise<string[]> {
  const { cards, isWhole } = selection;
  const nodes = (await kunlunMinors(selection)).map((minor) => `/dev/xpu${minor}`);
  // A privileged container has every node, so there a variable has to do the hiding.
  const indices = cards.map((card) => card.index).join(',');
  return [
    ...[...nodes, CONTROL_NODE].flatMap(device),
    ...(exists(RDMA_NODES) ? [...device(RDMA_NODES), ...UNLIMITED_LOCKING] : []),
    ...(privileged && !isWhole ? variable('XPU_VISIBLE_DEVICES', indices) : []),
    ...['--shm-size', '256gb'],
  ];
}

async function kunlunMinors({ cards, isWhole, inventory }: Selection): Promise<number[]> {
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

function gaudiOptions(selection: Selection, { asRoot, privileged }: CardFlags): string[] {
  const { cards, isWhole, inventory } = selection;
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
    ...nodes.filter((node) => !absent.includes(node)).flatMap(device),
    ...variable('HABANA_VISIBLE_DEVICES', hasEveryNode ? 'all' : minors.join(',')),
    ...(privileged && !isWhole
      ? variable('HABANA_VISIBLE_MODULES', cards.map(moduleOf).join(','))
      : []),
    // The image's own choice is a folder of root's.
    ...(asRoot ? [] : variable('HABANA_LOGS', '/tmp/habana_logs')),
    ...UNLIMITED_LOCKING,
    ...['--ipc', 'host'],
  ];
}
