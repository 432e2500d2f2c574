import { formatSize } from '../../dist/cli/bench/sizes.js';
import { sizesOf } from '../grid.mjs';
import { atMost } from '../report.mjs';

const JOB_SIZES = [2, 4, 8, 16, 32, 64];
const NOTE =
  'The peak of resident memory, shared pages included, over that of Node and the array. ' +
  'The largest of any rank, after a Sync and an awaited allreduce.';

async function footprint(contenders, size, bytes) {
  const job = contenders.ours({ size, bind: false });
  const answers = await job.ask({ task: 'footprint', bytes });
  await job.stop();
  const most = (key) => Math.max(...answers.map((answer) => answer[key]));
  return { extra: most('extra'), shared: most('shared'), moved: most('moved') };
}

const TABLES = {
  async arrays({ contenders, sizes }) {
    const rows = [];
    for (const bytes of sizes) {
      rows.push([formatSize(bytes), atMost((await footprint(contenders, 2, bytes)).extra, 16)]);
    }
    return { title: 'Memory on 2 ranks', note: NOTE, head: ['Array', 'Extra MiB'], rows };
  },
  async ranks({ contenders }) {
    const rows = [];
    for (const size of JOB_SIZES) {
      const { extra, shared, moved } = await footprint(contenders, size, 16 * 2 ** 20);
      rows.push([size, extra, shared, shared / size, moved]);
    }
    const note = 'The engine counts the bytes that the busiest rank reads and writes in one call.';
    const head = [
      'Ranks',
      'Extra MiB',
      "The job's shared MiB",
      'Shared MiB per rank',
      'Bytes moved per byte',
    ];
    return { title: 'Memory as the job grows, with arrays of 16 MiB', note, head, rows };
  },
};

export default {
  about: "A rank's extra memory and traffic, by the size of the array and of the job",
  rows: Object.keys(TABLES),
  sizes: sizesOf('1M 1G'),

  async run(run) {
    const tables = [];
    for (const row of run.rows) tables.push(await TABLES[row](run));
    return { tables };
  },
};
