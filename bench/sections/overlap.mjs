import { formatSize } from '../../dist/cli/bench/sizes.js';
import { sizesOf } from '../grid.mjs';
import { median, repeat } from '../race.mjs';
import { below } from '../report.mjs';

const COMPUTE_FACTOR = 4;
const STREAM_CALLS = 100;

const MEASURES = {
  async compute(job, bytes, { rounds }) {
    const request = { task: 'overlap', bytes, factor: COMPUTE_FACTOR };
    const answers = await repeat(rounds, async () => (await job.ask(request))[0]);
    return {
      'The call alone': median(answers.map(({ alone }) => alone)),
      'Until the call returns its promise': median(answers.map(({ returned }) => returned)),
      'Left to wait after computing': median(answers.map(({ left }) => left)),
    };
  },
  async delay(job, bytes) {
    const answers = await job.ask({ task: 'loopDelay', bytes, calls: STREAM_CALLS });
    const worstOf = (key) => Math.max(...answers.map((answer) => answer[key]));
    return {
      "The event loop's delay, 99th percentile": below(worstOf('p99'), 5),
      "The event loop's delay, at worst": worstOf('worst'),
    };
  },
};

export default {
  about: "A call that goes on while JavaScript computes, and the event loop's delay",
  rows: Object.keys(MEASURES),
  sizes: sizesOf('16M 128M'),

  async run({ contenders, rows, sizes, pace }) {
    // If a rank were bound to one core, its JavaScript and its call could not run at the same time.
    const job = contenders.ours({ bind: false });
    const columns = sizes.map(() => ({}));
    for (const [column, bytes] of sizes.entries()) {
      for (const row of rows) Object.assign(columns[column], await MEASURES[row](job, bytes, pace));
    }
    const table = {
      title: 'Overlap, in milliseconds',
      note:
        `On 2 unbound ranks. Rank 0 computes for ${COMPUTE_FACTOR} times as long as the call ` +
        `takes alone. The delay is that of a 1 ms timer, its period included, through ` +
        `${STREAM_CALLS} awaited calls.`,
      head: ['', ...sizes.map(formatSize)],
      rows: Object.keys(columns[0]).map((label) => [label, ...columns.map((it) => it[label])]),
    };
    return { tables: [table] };
  },
};
