// Three worker threads form a group with no launcher. One is then lost, and the others regroup.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { connect, createId } from 'node-collectives';

if (isMainThread) {
  const ids = [createId(), createId()];
  const start = (rank) => new Worker(new URL(import.meta.url), { workerData: { ids, rank } });
  const workers = [0, 1, 2].map(start);
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  const reports = Promise.all(workers.slice(0, 2).map((worker) => once(worker, 'message')));
  await workers[2].terminate();
  for (const [report] of await reports) console.log(JSON.stringify(report));
} else {
  const { ids, rank } = workerData;
  const comm = await connect({ id: ids[0], rank, size: 3 });
  const sum = comm.allreduceSync(rank + 1);
  parentPort.postMessage('summed');
  if (rank === 2) await once(parentPort, 'message');
  const { code, ranks } = await comm.barrier().catch((error) => error);
  const survivors = await connect({ id: ids[1], rank, size: 2 });
  parentPort.postMessage({ rank, sum, code, ranks, rest: await survivors.allreduce(rank + 1) });
  await Promise.all([comm.close(), survivors.close()]);
}
