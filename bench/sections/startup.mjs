import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { root } from '../../scripts/tools.mjs';
import { rankEnvironments } from '../job.mjs';
import { median, repeat } from '../race.mjs';
import { below } from '../report.mjs';

const SIZES = { alone: 1, pair: 2 };
const JOIN = "import { init } from 'node-collectives'; await init();";

/** Milliseconds from starting the ranks until the last is past `code`. They share our clock. */
async function timeStart(size, code) {
  const program = `${code} const end = process.hrtime.bigint(); console.log(String(end));`;
  const start = process.hrtime.bigint();
  const ranks = rankEnvironments(size).map((place) =>
    promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
      cwd: root,
      env: { ...process.env, ...place },
      timeout: 60_000,
    }),
  );
  const ends = (await Promise.all(ranks)).map(({ stdout }) => BigInt(stdout));
  return Math.max(...ends.map((end) => Number(end - start))) / 1e6;
}

export default {
  about: "What import and init() add to a rank's start",
  rows: Object.keys(SIZES),
  sizes: [],

  async run({ rows: names, pace }) {
    const rows = [];
    for (const size of names.map((name) => SIZES[name])) {
      const rounds = await repeat(pace.rounds, async () => ({
        bare: await timeStart(size, ''),
        joined: await timeStart(size, JOIN),
      }));
      const typical = (figure) => median(rounds.map(figure));
      const added = typical(({ bare, joined }) => joined - bare);
      rows.push([size, typical((it) => it.bare), typical((it) => it.joined), below(added, 50)]);
    }
    const head = ['Ranks', 'Node alone', 'With `import` and `init()`', 'Added'];
    return { tables: [{ title: 'Start-up, in milliseconds', head, rows }] };
  },
};
