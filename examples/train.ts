// Data-parallel training of the model in iris.ts. Each rank takes its share of every batch and the
// ranks average their gradients, so all of them keep the same weights.
//
//   npx collectives run -n 4 examples/train.ts [FOLDER_FOR_WEIGHTS]
import { writeFileSync } from 'node:fs';
import { allreduce, broadcast, init } from 'node-collectives';
import { batchOf, createModel, createOptimizer, STEPS } from './iris.js';

const { rank, size } = await init();

// Each rank draws its own weights. All start from rank 0's.
const { weights, grads, backward, evaluate } = createModel(1 + rank);
await broadcast(weights);

const update = createOptimizer(weights, grads);

for (let step = 1; step <= STEPS; step++) {
  const loss = backward(batchOf(step, rank, size));
  // One call averages the gradients, in place, and the loss.
  const mean = await allreduce({ grads, loss }, { op: 'avg' });
  update();
  if (rank === 0 && step % 25 === 0) console.log(`step ${step}: loss ${mean.loss.toFixed(4)}`);
}

if (rank === 0) console.log(evaluate());
if (process.argv[2]) writeFileSync(`${process.argv[2]}/${rank}.f32`, weights);
