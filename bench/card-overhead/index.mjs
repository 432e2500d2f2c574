// `npm run bench:card-overhead`: what the package adds to a vendor's allreduce on card memory.
// Both sides call the same stand-in, so only the difference means anything.
import { execFileSync, spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { root } from '../../scripts/tools.mjs';
import { simEnvironment } from '../../test/sim/index.mjs';

const ROUNDS = 31;
const SHAPES = [
  { inFlight: 100, batches: 100 },
  { inFlight: 1, batches: 1000 },
];

const here = (file) => join(root, 'bench', 'card-overhead', file);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function compileDirect(vendor, folder) {
  const program = join(folder, '..', `direct-${vendor}`);
  const flags =
    vendor === 'bkcl'
      ? ['-DBKCL', `-I${folder}/include`, `-L${folder}/so`, '-lbkcl', '-lxpurt']
      : [`-I${root}/test/sim`, `-L${folder}`, '-lSynapse'];
  execFileSync('g++', ['-std=c++17', '-O2', here('direct.cc'), '-o', program, ...flags]);
  return program;
}

/** A program that times one shape for each line that it is sent. */
function contender(program, args, env) {
  const child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async time({ inFlight, batches }) {
      child.stdin.write(`${inFlight} ${batches}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`${[program, ...args].join(' ')} ended early`);
      return Number(value);
    },
    end: () => child.stdin.end(),
  };
}

async function measure(vendor) {
  const env = { ...process.env, ...simEnvironment(vendor) };
  const folder = env.STAND_IN_FOLDER;
  const direct = contender(compileDirect(vendor, folder), [], {
    ...env,
    LD_LIBRARY_PATH: `${folder}:${folder}/so`,
  });
  const ours = contender(process.execPath, [here('rank.mjs')], env);
  for (const shape of SHAPES) {
    await ours.time(shape);
    // The machine's speed drifts, so the two alternate, and only times from the same round are
    // subtracted.
    const rounds = [];
    while (rounds.length < ROUNDS) rounds.push([await direct.time(shape), await ours.time(shape)]);
    const columns = [([c]) => c, ([, node]) => node, ([c, node]) => node - c];
    const figures = columns.map((column) => median(rounds.map(column)).toFixed(2));
    printRow(vendor, shape.inFlight, ...figures);
  }
  direct.end();
  ours.end();
}

function printRow(...cells) {
  console.log(cells.map((cell) => String(cell).padStart(11)).join(''));
}

console.log(`Microseconds a call, median of ${ROUNDS} rounds: one rank, one float, check: false.`);
console.log("The library is a stand-in, so none of these is a card's time.\n");
printRow('backend', 'in flight', 'from C', 'from Node', 'overhead');
for (const vendor of ['bkcl', 'hccl']) await measure(vendor);
