// Every rank holds an array; afterwards every rank holds their sum.
//
//   npx collectives run -n 4 examples/allreduce.ts
import { allreduce, init } from 'node-collectives';

const { rank, size, backend } = await init();

const values = Float32Array.of(1, 10, 100).map((value) => value * (rank + 1));
const before = values.join(', ');
await allreduce(values);
console.log(`[${before}] summed over ${size} ranks on ${backend} is [${values.join(', ')}]`);

const meanRank = await allreduce(rank, { op: 'avg' });
if (rank === 0) console.log(`A number works too: the mean rank is ${meanRank}`);
