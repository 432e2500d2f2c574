import { median } from '../race.mjs';
import { atMost } from '../report.mjs';

const COUNTS = [5000, 50_000];
/** A cost that is proportional to the work gives 10, and a quadratic one 100. */
const TARGET = 13;
/** Each measurement starts a job, and takes seconds. */
const MOST_ROUNDS = 5;

const WAYS = {
  calls: 'Scalar `allreduce` calls',
  objects: '`allgatherObject` calls',
  list: 'Arrays in one list',
  batch: 'Sends and receives in one batch',
  alloc: 'Calls on `alloc` arrays',
  'card-chain': 'Write, allreduce and read of one card array',
  'card-arrays': 'The same, each on its own array',
  'card-batch': 'Writes and sends of parts of a card array',
};

async function costOf(contenders, way, count) {
  const env = way.startsWith('card') ? { COLLECTIVES_BACKEND: 'mock' } : {};
  const job = contenders.ours({ env, bind: false });
  const answers = await job.ask({ task: 'backlog', way, count });
  await job.stop();
  const most = (key) => Math.max(...answers.map((answer) => answer[key]));
  return { milliseconds: most('milliseconds'), MiB: most('MiB') };
}

export default {
  about: 'How time and memory grow with the work that is queued at once',
  rows: Object.keys(WAYS),
  sizes: [],

  async run({ contenders, rows: ways, pace }) {
    const rows = [];
    for (const way of ways) {
      const rounds = [];
      while (rounds.length < Math.min(pace.rounds, MOST_ROUNDS)) {
        const small = await costOf(contenders, way, COUNTS[0]);
        rounds.push({ small, large: await costOf(contenders, way, COUNTS[1]) });
      }
      const cells = (key) => [
        median(rounds.map(({ large }) => large[key])),
        atMost(median(rounds.map(({ small, large }) => large[key] / small[key])), TARGET),
      ];
      rows.push([WAYS[way], ...cells('milliseconds'), ...cells('MiB')]);
    }
    const [small, large] = COUNTS.map((count) => count.toLocaleString('en'));
    const title = `The cost of ${large} pieces of work, queued before any is awaited`;
    const note =
      'On 2 unbound ranks, in a new job each time. Card arrays are on `mock`, and others on `cpu`. ' +
      'Memory is the growth of the peak of resident memory.';
    const head = ['', 'Milliseconds', `Over ${small}'s`, 'MiB', `Over ${small}'s`];
    return { tables: [{ title, note, head, rows }] };
  },
};
