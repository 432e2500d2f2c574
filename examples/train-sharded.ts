// The training of train.ts with a sharded optimizer (ZeRO). Each rank updates only its own shard of
// the weights, and keeps the optimizer's state only for that. The 131 weights do not divide by the
// ranks, and nothing is padded. On cpu, it ends with the same bits as train.ts.
//
//   npx collectives run -n 4 examples/train-sharded.ts [FOLDER_FOR_WEIGHTS]
import { writeFileSync } from 'node:fs';
import { allgather, broadcast, init, reduceScatter } from 'node-collectives';
import { batchOf, createModel, createOptimizer, STEPS } from './iris.js';

const { rank, size, shard } = await init();

const { weights, grads, backward, evaluate } = createModel(1 + rank);
await broadcast(weights);

const { begin, end, counts } = shard(weights.length);
const [ownWeights, ownGrads] = [weights.subarray(begin, end), grads.subarray(begin, end)];
const update = createOptimizer(ownWeights, ownGrads);
console.log(`updating ${end - begin} of ${weights.length} weights, from index ${begin}`);

for (let step = 1; step <= STEPS; step++) {
  backward(batchOf(step, rank, size));
  // Both calls are in place, since each shard is a view of the whole array.
  await reduceScatter(grads, { op: 'avg', counts, out: ownGrads });
  update();
  await allgather(ownWeights, { counts, out: weights });
}

if (rank === 0) console.log(evaluate());
if (process.argv[2]) writeFileSync(`${process.argv[2]}/${rank}.f32`, weights);
