// Arrays that stay on the card from one collective to the next: the gradients are uploaded once,
// each rank reduces its shard, and the shards are put together again.
//
//   npx collectives run -n 2 --backend mock examples/on-card.ts   # any machine
//   npx collectives run --xpus 0,1 examples/on-card.ts            # two Kunlun cards
//   npx collectives run --hpus 0,1 examples/on-card.ts            # two Gaudi cards
import { allgather, init, reduceScatter } from 'node-collectives';

const SHARD = 3;

const { rank, size, device, backend } = await init();
if (!device) throw new Error(`The ${backend} backend has no cards; try --backend mock`);

const gradients = device.alloc('float32', SHARD * size);
await gradients.write(Float32Array.from({ length: gradients.length }, (_, at) => at * (rank + 1)));

// A new result lives where its input does. A framework's kernels would take `shard.pointer`.
const shard = await reduceScatter(gradients);
await allgather(shard, { out: gradients });

const [own, all] = [await shard.read(), await gradients.read()];
console.log(`${device.name} ${device.index} reduced [${own.join(', ')}] of [${all.join(', ')}]`);

shard.free();
gradients.free();
