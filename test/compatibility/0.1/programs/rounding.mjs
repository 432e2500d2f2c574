// In float32, 2^24 + 1 + 1 is 2^24 in rank order, and 2^24 + 2 if the ones are added first.
import { allreduce, init } from 'node-collectives';

const { rank, device } = await init({
  reproducible: true,
  deviceIndex: 4 + Number(process.env.RANK),
});
const sums = await allreduce(new Float32Array(1000).fill(rank === 0 ? 2 ** 24 : 1));
console.log(JSON.stringify({ rank, card: device.index, sums: [...new Set(sums)] }));
