// `npm run bench:card-overhead`: what the package adds to a vendor's allreduce on card memory.
// Both sides call the same stand-in, so only the difference means anything.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Failure, main, root } from '../../scripts/tools.mjs';
import { simEnvironment } from '../../test/sim/index.mjs';
import { Job, stopJobs } from '../job.mjs';
import { median, repeat } from '../race.mjs';

const SHAPES = [
  { inFlight: 100, batches: 100 },
  { inFlight: 1, batches: 1000 },
];

const here = (file) => join(root, 'bench', 'card-overhead', file);

function compileDirect(vendor, folder) {
  const program = join(folder, '..', `direct-${vendor}`);
  const flags =
    vendor === 'bkcl'
      ? ['-DBKCL', `-I${folder}/include`, `-L${folder}/so`, '-lbkcl', '-lxpurt']
      : [`-I${root}/test/sim`, `-L${folder}`, '-lSynapse'];
  execFileSync('g++', ['-std=c++17', '-O2', here('direct.cc'), '-o', program, ...flags]);
  return program;
}

/** Microseconds a call, on the slower rank. */
async function time(job, { inFlight, batches }) {
  return Math.max(...(await job.ask(`${inFlight} ${batches}`)));
}

async function measure(vendor, rounds) {
  const env = simEnvironment(vendor);
  const folder = env.STAND_IN_FOLDER;
  const program = compileDirect(vendor, folder);
  const common = { bind: true, encode: String };
  const direct = new Job({
    ...common,
    title: `${vendor} from C`,
    program: () => [program],
    env: { ...env, LD_LIBRARY_PATH: `${folder}:${folder}/so` },
  });
  const ours = new Job({
    ...common,
    title: `${vendor} from Node`,
    program: () => [process.execPath, here('rank.mjs')],
    env: { ...env, COLLECTIVES_BACKEND: vendor },
  });
  const [id] = await direct.ask('id');
  await direct.ask(id.join(' '));
  for (const shape of SHAPES) {
    // The machine's speed drifts, so the two alternate, and only times from the same round are
    // subtracted.
    const times = await repeat(rounds, async () => [
      await time(direct, shape),
      await time(ours, shape),
    ]);
    const columns = [([c]) => c, ([, node]) => node, ([c, node]) => node - c];
    const figures = columns.map((column) => median(times.map(column)).toFixed(2));
    printRow(vendor, shape.inFlight, ...figures);
  }
}

function printRow(...cells) {
  console.log(cells.map((cell) => String(cell).padStart(11)).join(''));
}

await main(async () => {
  const { rounds } = parseArgs({ options: { rounds: { type: 'string', default: '31' } } }).values;
  if (!/^[1-9]\d*$/.test(rounds)) throw new Failure('--rounds must be a whole number from 1 up');
  console.log(
    `Microseconds a call, median of ${rounds} rounds: two ranks, one float, check: false.`,
  );
  console.log("The library is a stand-in, so none of these is a card's time.\n");
  printRow('backend', 'in flight', 'from C', 'from Node', 'overhead');
  for (const vendor of ['bkcl', 'hccl']) await measure(vendor, Number(rounds)).finally(stopJobs);
});
