// Generates a program from a seed. A program is one list of steps, and each rank runs those whose
// `ranks` include it. No step waits for a later one, except within a batch, so none can deadlock.
import { addBatch } from './batches.mjs';
import { Builder } from './builder.mjs';
import { addCollective, addSplit } from './collectives.mjs';
import { CLASSES } from './values.mjs';
import { randomFrom } from '../random.mjs';

const MOST_COMMUNICATORS = 5;
const HUGE_BYTES = 6 * 2 ** 20;

const anyCommunicator = ({ random, communicators }) => random.pick(communicators);
const anyRank = ({ random, everyone }) => random.pick(everyone);

/** Each has its weight. These await nothing and check no array, so they may precede an abort. */
const CALLS = [
  [10, (builder) => addCollective(builder, anyCommunicator(builder))],
  [3, (builder) => addBatch(builder, anyCommunicator(builder))],
  [1, (builder) => builder.compute(anyRank(builder))],
  [6, addCopies],
];
const ACTIONS = [
  ...CALLS,
  [2, (builder) => builder.fill(anyRank(builder))],
  [2, (builder) => builder.drop(anyRank(builder))],
  [2, (builder) => builder.check(builder.everyone.filter(() => builder.random.chance(0.6)))],
  [1, addSplitIfRoom],
  [1, addAbort],
];

function addAny(builder, actions) {
  builder.random.pick(actions.flatMap(([weight, add]) => Array(weight).fill(add)))(builder);
}

function addCopies(builder) {
  if (!builder.hasCards) return;
  const rank = anyRank(builder);
  for (let count = 1 + builder.random.below(3); count > 0; count--) builder.copy(rank);
}

function addSplitIfRoom(builder) {
  if (builder.communicators.length >= MOST_COMMUNICATORS) return;
  addSplit(builder, anyCommunicator(builder));
}

/** No rank goes on until the calls of all have settled. */
function addMeeting(builder) {
  builder.check(builder.everyone);
  builder.add('meet', builder.everyone);
}

function addAbort(builder) {
  const { random } = builder;
  if (builder.communicators.length === 1) return;
  const victim = anyCommunicator(builder);
  const abortedBy = random.below(victim.members.length);

  // The meeting keeps the abort from failing any call before it.
  addMeeting(builder);
  builder.aborting = Object.assign(victim, { abortedBy });
  for (let count = random.below(6); count > 0; count--) {
    if (random.chance(0.5)) addCollective(builder, victim);
    else addAny(builder, CALLS);
  }
  if (random.chance(0.5)) builder.compute(victim.members[abortedBy]);
  builder.add('abort', [victim.members[abortedBy]], { on: victim.id });
  victim.isAborted = true;
  builder.communicators = builder.communicators.filter((it) => it !== victim);
  addCollective(builder, victim);
  addAny(builder, CALLS);
  builder.aborting = undefined;
  replaceInterrupted(builder, victim);
}

/**
 * The arrays of an interrupted call hold unspecified values. Most are filled again, so that a later
 * check shows any late write. Those that a card's library may still write to are dropped.
 */
function replaceInterrupted(builder, { id, members }) {
  for (const rank of members) {
    const views = builder.views[rank];
    const interrupted = views.inFlight.filter(({ user }) => user === id);
    const isExposed = (view) => builder.hasCards && ['card', 'alloc'].includes(views.placeOf(view));
    const exposed = new Set(interrupted.filter(isExposed).map(({ array }) => array));
    builder.wait([rank]);
    for (const array of exposed) builder.drop(rank, array);
    for (const view of interrupted) if (!exposed.has(view.array)) builder.fill(rank, view);
  }
}

/** The same arguments always give the same program. */
export function generate(seed, backend, number) {
  const random = randomFrom(seed, backend, 'program', number);
  // A few programs have calls of over 4 MiB, which move in several chunks. They are kept short and
  // have two ranks, since each rank holds the model of all.
  const isHuge = random.chance(0.02);
  const size = isHuge ? 2 : random.chance(0.05) ? 1 : 2 + random.below(3);
  const dtypes = [0, 1].map(() => random.pick(['int32', 'int32', 'float32', 'float64', 'uint8']));
  const widest = Math.max(...dtypes.map((dtype) => CLASSES[dtype].BYTES_PER_ELEMENT));
  const longest = isHuge ? HUGE_BYTES / widest : random.pick([8, 300, 300, 5000, 5000, 40_000]);
  const builder = new Builder(random, { backend, size, dtypes, longest });
  if (random.chance(0.6)) addSplitIfRoom(builder);
  for (let count = isHuge ? 6 : 10 + random.below(40); count > 0; count--) addAny(builder, ACTIONS);
  addMeeting(builder);
  return { size, steps: builder.steps };
}

export function describeStep(steps, index) {
  const { kind, ...details } = steps[index];
  return `step ${index}, ${kind} ${JSON.stringify(details).replaceAll('"', '')}`;
}
