// A rank that works under any launcher. See `Report` in support.ts.
import { allreduce, connect, init } from 'node-collectives';

const calledAt = Date.now();
const cpuBefore = process.cpuUsage();
const [id, ...place] = process.argv.slice(2);
const communicator = await (id ? connect({ id, rank: +place[0], size: +place[1] }) : init());
const joinedAt = Date.now();
const { user, system } = process.cpuUsage(cpuBefore);
const joining = { calledAt, joinedAt, joiningCpuMs: Math.round((user + system) / 1000) };

const { rank, size, localRank, localSize, backend, device } = communicator;
const reduce = id ? (data, options) => communicator.allreduce(data, options) : allreduce;
const results = {};
for (const op of ['sum', 'prod', 'max', 'min']) {
  const factor = rank % 8 === 0 ? 2 : 1;
  [results[op]] = await reduce(Float32Array.of(op === 'prod' ? factor : rank + 1), { op });
}
const identity = { rank, size, localRank, localSize, backend, card: device?.index };
const residentBytes = process.memoryUsage.rss();
console.log(JSON.stringify({ ...identity, results, ...joining, residentBytes }));
