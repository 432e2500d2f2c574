// Generates a collective. Its step has one part for each rank, in the communicator's order.

/** The length of each method's arrays in pieces, where `all` is one piece for each rank. */
const LAYOUTS = {
  allreduce: { data: 'one', out: 'one', reduces: true },
  reduce: { data: 'one', out: 'one', reduces: true, rooted: true },
  reduceScatter: { data: 'all', out: 'one', reduces: true },
  broadcast: { data: 'one', rooted: true },
  allgather: { data: 'one', out: 'all' },
  gather: { data: 'one', out: 'all', rooted: true },
  scatter: { data: 'one', source: 'all', rooted: true },
  alltoall: { data: 'all', out: 'all' },
};
const FORMS = [...Object.keys(LAYOUTS), 'allreduce', 'list', 'list', 'scalar', 'object', 'barrier'];
const METHODS = { list: 'allreduce', scalar: 'allreduce', object: 'allgatherObject' };

/**
 * Values start below 2^7, and a sum over four ranks adds two bits. So this many are exact in
 * float32, in whatever order a library adds.
 */
const MOST_FLOAT_SUMS = 8;

function pickOp(builder, shapes) {
  const op = builder.random.pick(['sum', 'sum', 'sum', 'max', 'min']);
  const mayRound = op === 'sum' && shapes.some(({ dtype }) => dtype === 'float32');
  return mayRound && ++builder.floatSums > MOST_FLOAT_SUMS ? 'max' : op;
}

/** Returns one rank's arguments. `pick` gives a view that overlaps none of its earlier ones. */
function argumentsOf({ random }, { form, shapes, size, isRoot, pick }) {
  if (form === 'list') return { list: shapes.map(pick) };
  if (form === 'scalar' || form === 'object') return { value: random.below(1000) };
  if (form === 'barrier') return {};
  const layout = LAYOUTS[form];
  const [shape] = shapes;
  const view = (pieces) => pick({ ...shape, length: shape.length * (pieces === 'all' ? size : 1) });
  const data = view(layout.data);
  if (layout.rooted && !isRoot) return { data };
  if (layout.source) return { data, source: view(layout.source) };
  if (!layout.out || random.chance(0.4)) return { data };
  return { data, out: layout.out === layout.data && random.chance(0.2) ? data : view(layout.out) };
}

/** Makes one rank's call a refused one, or one that differs from the others. */
function addFault({ random }, parts) {
  const part = random.pick(parts);
  if (parts.length === 1 || random.chance(0.5)) {
    part.refusal = part.data && random.chance(0.5) ? 'data' : 'name';
  } else {
    part.mismatch = random.pick(['name', 'method']);
  }
}

/** With `sync`, every rank makes a Sync call. Otherwise each chooses for itself. */
export function addCollective(builder, communicator, { sync = false } = {}) {
  const { random } = builder;
  const { id, members, isAborted } = communicator;
  const form = random.pick(FORMS);
  const shapes = Array.from({ length: form === 'list' ? 1 + random.below(3) : 1 }, () =>
    builder.shape(),
  );
  const root = LAYOUTS[form]?.rooted ? random.below(members.length) : undefined;
  const op = form === 'list' || LAYOUTS[form]?.reduces ? pickOp(builder, shapes) : undefined;
  const mayAbort = communicator === builder.aborting;

  const parts = members.map((rank, index) => {
    const views = builder.views[rank];
    const avoid = [];
    const pick = (shape) => {
      avoid.push(views.pick({ ...shape, avoid, mayShareWith: (user) => user === id }));
      return avoid.at(-1);
    };
    const call = { form, shapes, size: members.length, isRoot: index === root, pick };
    const part = argumentsOf(builder, call);
    if (sync || random.chance(0.2)) part.sync = true;
    if (random.chance(0.5)) part.reuses = true;
    if (!part.sync || mayAbort) for (const view of avoid) views.use(view, id);
    return part;
  });
  const isFaulty = !isAborted && random.chance(0.12);
  if (isFaulty) addFault(builder, parts);
  const method = METHODS[form] ?? form;
  builder.add('collective', members, {
    ...builder.on(communicator),
    form,
    method,
    op,
    root,
    parts,
  });

  // A read that is issued before such a call rejects must give the right values or fail with it.
  if (!mayAbort || isAborted || isFaulty) return;
  for (const [index, { sync, data, out, list }] of parts.entries()) {
    const rank = members[index];
    const card = out ?? list?.at(-1) ?? (form === 'allreduce' ? data : undefined);
    if (sync || !card || builder.views[rank].placeOf(card) !== 'card') continue;
    builder.add('read', [rank], { card, abortedBy: communicator.abortedBy });
  }
}

export function addSplit(builder, parent) {
  const { random } = builder;
  const colors = random.pick([[0], [0], [0, 1], [0, 0, 0, undefined]]);
  const parts = parent.members.map(() => ({ color: random.pick(colors), key: random.below(3) }));
  for (const color of [0, 1]) {
    const indices = [...parts.keys()].filter((index) => parts[index].color === color);
    if (indices.length === 0) continue;
    indices.sort((a, b) => parts[a].key - parts[b].key);
    const id = ++builder.splitCount;
    for (const index of indices) parts[index].child = id;
    builder.communicators.push({ id, members: indices.map((index) => parent.members[index]) });
  }
  builder.add('split', parent.members, { on: parent.id, parts });
}
