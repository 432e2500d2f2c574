// `collectives run` takes TypeScript with top-level await, whatever package.json says.
import { allreduce, init, type Communicator } from 'node-collectives';

const { rank }: Communicator = await init();
console.log(JSON.stringify({ rank, sum: await allreduce(rank + 1) }));
