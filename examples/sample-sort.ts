// A sample sort. Each rank starts with keys from all over the range, and ends with one sorted run of
// them: rank 0 with the smallest. No rank knows beforehand how many it will receive.
//
//   npx collectives run -n 4 examples/sample-sort.ts
import { allgather, alltoallv, init, scan } from 'node-collectives';

const KEYS = 100_019;
const SAMPLES = 32;

const { size, shard } = await init();

// Together the ranks hold each number below KEYS once: cubing shuffles them, modulo this prime.
const { begin, end } = shard(KEYS);
const keys = Uint32Array.from({ length: end - begin }, (_, at) => (begin + at) ** 3 % KEYS).sort();

// Evenly spaced samples of every rank's keys show where to cut the range into equal parts.
const spacing = Math.floor(keys.length / SAMPLES);
const ownSamples = Uint32Array.from({ length: SAMPLES }, (_, at) => keys[at * spacing]!);
const samples = (await allgather(ownSamples)).sort();
const splitters = samples.filter((_, at) => at > 0 && at % SAMPLES === 0);

// The keys are sorted, so those for each rank already lie together, in rank order.
const counts = new Uint32Array(size);
let to = 0;
for (const key of keys) {
  while (to < splitters.length && key >= splitters[to]!) to++;
  counts[to]!++;
}

const { data: run } = await alltoallv(keys, { counts });
run.sort();

// A run starts where those of the ranks before it end.
const first = await scan(run.length, { exclusive: true });
console.log(`positions ${first} to ${first + run.length - 1} hold keys ${run[0]} to ${run.at(-1)}`);
