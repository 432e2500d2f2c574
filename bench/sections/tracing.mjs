import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { mergeMany } from '../../test/trace/synthetic.mjs';
import { Grid, sizesOf, targetAt } from '../grid.mjs';
import { stopJobs } from '../job.mjs';
import { Entry, median } from '../race.mjs';
import { atMost } from '../report.mjs';

const TARGETS = { 8: 0.3, '1K': 0.3 };
const MOST_MIB = 256;

const TABLES = {
  async recording(run, folder) {
    const plain = run.contenders.ours({ env: { COLLECTIVES_TRACE: '' } });
    const traced = run.contenders.ours({ env: { COLLECTIVES_TRACE: folder } });
    const grid = await Grid.race(run, (bytes) => {
      const entry = (job) => new Entry(job, { form: 'sync', bytes });
      return { off: entry(plain), on: entry(traced) };
    });
    await stopJobs();
    const extra = ({ on, off }) => median(on.times.map((time, round) => time - off.times[round]));
    const rows = [
      grid.row('Not traced', ({ off }) => off.time),
      grid.row('Traced', ({ on }) => on.time),
      grid.row('Extra', (entries, bytes) => atMost(extra(entries), targetAt(TARGETS, bytes))),
    ];
    return { title: '`allreduceSync` on 2 ranks, with tracing', head: ['µs', ...grid.head], rows };
  },
  merging(_, folder) {
    const rows = [false, true].map((distinctNames) => {
      const { peakMiB, seconds } = mergeMany(folder, 1e7, distinctNames);
      const names = distinctNames ? 'A name for each call' : 'One name';
      return [names, atMost(peakMiB, MOST_MIB), seconds];
    });
    const note = '`collectives trace -o /dev/null`, on generated files of 2 ranks.';
    return { title: 'Merging ten million calls', note, head: ['', 'Peak MiB', 'Seconds'], rows };
  },
};

export default {
  about: 'What tracing adds to a small call, and the memory that merging takes',
  rows: Object.keys(TABLES),
  sizes: sizesOf('8 1K'),

  async run(run) {
    const tables = [];
    for (const row of run.rows) {
      const folder = mkdtempSync(join(tmpdir(), 'collectives-bench-'));
      try {
        tables.push(await TABLES[row](run, folder));
      } finally {
        rmSync(folder, { recursive: true, force: true });
      }
    }
    return { tables };
  },
};
