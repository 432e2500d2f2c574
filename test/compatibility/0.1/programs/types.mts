// Compiled and never run. It uses every exported type, overload and option as an ES module.
import * as nc from 'node-collectives';
import { createMockWorld, type MockWorld } from 'node-collectives/mock';

/** Compiles if the value can be used as a `T`, which leaves room for narrower results. */
declare function use<T>(...values: NoInfer<T>[]): void;

type Floats = Float32Array<ArrayBuffer>;
type OnCard = nc.DeviceArray<'float32'>;
declare const [floats, onCard, longs]: [Floats, OnCard, BigInt64Array];
declare const [bits, buffer, pixels]: [Uint16Array, Buffer, Uint8ClampedArray];

use<nc.Op>('sum', 'prod', 'max', 'min', 'avg');
use<nc.Backend>('bkcl', 'hccl', 'cpu', 'mpi', 'mock');
use<nc.DType>('int8', 'int16', 'int32', 'int64', 'uint8', 'uint16', 'uint32', 'uint64');
use<nc.DType>('float16', 'bfloat16', 'float32', 'float64');
use<nc.ErrorCode>('ERR_INVALID_ARGUMENT', 'ERR_OUT_OF_MEMORY', 'ERR_MISMATCH', 'ERR_PEER_LOST');
use<nc.ErrorCode>('ERR_TIMEOUT', 'ERR_ABORTED', 'ERR_BACKEND', 'ERR_CLOSED');
use<nc.ErrorCode>('ERR_UNAVAILABLE', 'ERR_RENDEZVOUS');

const options: nc.Options = { backend: 'auto', timeout: 1, joinTimeout: 1, deviceIndex: 0 };
const id: string = nc.createId({ host: 'a', port: 1 }) + nc.createId();
const group: nc.ConnectOptions = {
  ...options,
  id,
  rank: 0,
  size: 1,
  check: false,
  reproducible: true,
};
await using comm: nc.Communicator = await nc.init(options);
use<Promise<nc.Communicator>>(nc.init(), nc.connect(group));
use<number>(comm.rank, comm.size, comm.localRank, comm.localSize);
use<nc.Backend>(comm.backend);
// @ts-expect-error: This would compile if the package's types had become `any`.
use<string>(comm.rank);

const name = 'label';
const array = { name, dtype: 'bfloat16' } as const;
const allreduce: nc.AllreduceOptions<Floats> = { name, op: 'max', out: floats };
const reduce: nc.ReduceOptions<Floats> = { name, op: 'max', out: floats, root: 1 };
const reduceScatter: nc.ReduceScatterOptions<Floats> = { name, op: 'max', out: floats };
const allgather: nc.AllgatherOptions<Floats> = { name, out: floats };
const alltoall: nc.AlltoallOptions<Floats> = { name, out: floats };
const gather: nc.GatherOptions<Floats> = { name, out: floats, root: 1 };
const scatter: nc.ScatterOptions<Floats> = { name, source: floats, root: 1 };
const broadcast: nc.BroadcastOptions = { ...array, root: 1 };
const send: nc.SendOptions = { ...array, to: 1 };
const recv: nc.RecvOptions = { ...array, from: 1 };
const barrier: nc.BarrierOptions = { name };
const broadcastObject: nc.BroadcastObjectOptions = { name, root: 1 };
const allgatherObject: nc.AllgatherObjectOptions = { name };
const split: nc.SplitOptions = { name, color: undefined, key: 1 };
use<nc.AllreduceOptions & nc.ReduceOptions & nc.ReduceScatterOptions>({
  dtype: 'float16',
  out: bits,
});
use<nc.AllgatherOptions & nc.AlltoallOptions & nc.GatherOptions>({ dtype: 'float16', out: onCard });
use<nc.ScatterOptions>({ dtype: 'float16', source: bits });

// The module's functions have the types of the methods.
use<Pick<nc.Communicator, 'allreduce' | 'reduce' | 'reduceScatter' | 'broadcast' | 'barrier'>>(nc);
use<Pick<nc.Communicator, 'allgather' | 'gather' | 'scatter' | 'alltoall' | 'send' | 'recv'>>(nc);
use<Pick<nc.Communicator, 'broadcastObject' | 'allgatherObject'>>(nc);
use<Promise<number>>(comm.allreduce(1), nc.allreduce(1, { op: 'avg', name }));
use<Promise<bigint>>(comm.allreduce(1n), nc.allreduce(1n, { op: 'max', name }));
use<Promise<readonly [Floats, BigInt64Array]>>(nc.allreduce([floats, longs], { op: 'min', name }));
use<Promise<Uint16Array[]>>(comm.allreduce(Array.of(bits), array));
use<Promise<Buffer>>(nc.allreduce(buffer), nc.broadcast(buffer), nc.allgather(buffer));
use<Promise<Uint8ClampedArray>>(
  nc.alltoall(pixels),
  nc.scatter(pixels),
  nc.recv(pixels, { from: 0 }),
);
use<Promise<OnCard>>(nc.reduceScatter(onCard), comm.allreduce(floats, { out: onCard }));
use<Promise<Floats>>(comm.allreduce(onCard, allreduce), comm.reduceScatter(floats, reduceScatter));
use<Promise<Floats>>(comm.allgather(onCard, allgather), comm.alltoall(floats, alltoall));
use<Promise<Floats>>(comm.scatter(floats, scatter), comm.scatter(floats, { source: onCard }));
use<Promise<Floats | undefined>>(comm.reduce(floats, reduce), comm.gather(floats, gather));
use<Promise<Floats | undefined>>(nc.reduce(floats), nc.gather(floats));
use<Promise<Uint16Array>>(comm.broadcast(bits, broadcast), comm.recv(bits, recv));
use<Promise<void>>(
  comm.send(bits, send),
  comm.barrier(barrier),
  nc.send(onCard, { to: 0 }),
  nc.barrier(),
);
use<Promise<Date>>(
  comm.broadcastObject(new Date(), broadcastObject),
  nc.broadcastObject<Date>(undefined),
);
use<Promise<Date[]>>(
  comm.allgatherObject(new Date(), allgatherObject),
  nc.allgatherObject(new Date()),
);

use<number>(comm.allreduceSync(1));
use<bigint>(comm.allreduceSync(1n));
use<Floats>(comm.allreduceSync([longs, floats])[1], comm.allreduceSync(floats, allreduce));
use<Floats>(comm.reduceScatterSync(floats, reduceScatter), comm.scatterSync(floats, scatter));
use<Floats>(comm.allgatherSync(floats, allgather), comm.alltoallSync(floats, alltoall));
use<Floats | undefined>(comm.reduceSync(floats, reduce), comm.gatherSync(floats, gather));
use<Uint16Array>(comm.broadcastSync(bits, broadcast), comm.recvSync(bits, recv));
use<void>(
  comm.sendSync(bits, send),
  comm.barrierSync(barrier),
  comm.abort(),
  comm.abort(new Error()),
);
use<Date>(comm.broadcastObjectSync(new Date(), broadcastObject));
use<Date[]>(comm.allgatherObjectSync(new Date(), allgatherObject));

use<Promise<nc.Communicator>>(comm.split({ color: 0 }));
use<Promise<nc.Communicator | undefined>>(comm.split(split));
use<Floats>(comm.alloc('float32', 1));
use<BigUint64Array<ArrayBuffer>>(comm.alloc('uint64', 1));

const device: nc.Device | undefined = comm.device;
if (device) {
  use<OnCard>(device.alloc('float32', 1), device.wrap(1n, 'float32', 1), onCard.subarray(0, 1));
  use<nc.DeviceArray>(onCard.subarray(), device.alloc('bfloat16', 1));
  use<[number, string]>([device.index, device.name]);
  use<['float32', number, bigint]>([onCard.dtype, onCard.length, onCard.pointer]);
  use<Promise<Floats>>(onCard.read(), onCard.read(floats));
  use<Promise<Uint16Array>>(device.alloc('float16', 1).read());
  use<Promise<void>>(onCard.write(floats), comm.close());
  onCard.free();
}

const list: nc.BackendInfo[] = await nc.backends();
for (const { name, available, reason, devices } of list) {
  use<[nc.Backend, boolean, string | undefined]>([name, available, reason]);
  for (const card of devices) {
    use<[number, string]>([card.index, card.name]);
    use<string | undefined>(card.busId, card.driver);
    use<number | undefined>(card.memory, card.moduleId);
  }
}

const error = new nc.CollectiveError('ERR_BACKEND', 'text', { ranks: [1], status: 1, cause: 1 });
use<Error>(error, new nc.CollectiveError('ERR_CLOSED', 'text'));
use<[nc.ErrorCode, readonly number[], number | undefined]>([error.code, error.ranks, error.status]);

await using world: MockWorld = await createMockWorld(2, { ...options, like: 'hccl' });
use<nc.MockWorld>(world, await createMockWorld(1), await createMockWorld(1, { like: 'bkcl' }));
use<readonly nc.Communicator[]>(world.ranks);
use<number[]>(await world.run(({ rank }) => rank), await world.run((it) => it.allreduce(1)));
use<void>(world.kill(0), world.stall(0), world.failNext(0), await world.close());
for (const { rank, operation, op, dtype, count } of world.calls) {
  use<[number, string, number | undefined]>([rank, operation, count]);
  use<[nc.Op | undefined, nc.DType | undefined]>([op, dtype]);
}
