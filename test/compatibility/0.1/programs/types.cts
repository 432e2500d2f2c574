// Compiled and never run. A CommonJS program finds the types too, and can wrap calls generically.
import { allreduce, type Communicator, type Op } from 'node-collectives';
import { createMockWorld } from 'node-collectives/mock';

export function average<T extends Float32Array | Float64Array>(
  comm: Communicator,
  data: T,
): Promise<T> {
  return comm.allreduce(data, { op: 'avg' });
}

export async function reduceRanks(op: Op): Promise<number[]> {
  const world = await createMockWorld(2);
  return world.run(({ rank }) => allreduce(rank, { op }));
}
