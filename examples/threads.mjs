// Worker threads as ranks, with no launcher: the main thread makes an id and hands it out.
// Together they estimate pi by the midpoint rule.
//
//   node examples/threads.mjs
import { isMainThread, Worker, workerData } from 'node:worker_threads';
import { connect, createId } from 'node-collectives';

const SIZE = 4;
const STRIPS = 1_000_000;

if (isMainThread) {
  const id = createId();
  for (let rank = 0; rank < SIZE; rank++) {
    new Worker(new URL(import.meta.url), { workerData: { id, rank } });
  }
} else {
  const { id, rank } = workerData;
  const communicator = await connect({ id, rank, size: SIZE, backend: 'cpu' });

  let area = 0;
  for (let strip = rank; strip < STRIPS; strip += SIZE) {
    area += 4 / (1 + ((strip + 0.5) / STRIPS) ** 2) / STRIPS;
  }
  // A worker has nothing else to do meanwhile, so it may as well block.
  const pi = communicator.allreduceSync(area);
  if (rank === 0) console.log(`${SIZE} threads make pi ${pi.toFixed(10)}`);
  await communicator.close();
}
