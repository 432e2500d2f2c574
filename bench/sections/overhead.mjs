import assert from 'node:assert/strict';
import Benchmark from 'benchmark';
import { connect, createId } from 'node-collectives';

/**
 * How many awaited calls make one run. The `benchmark` package puts a timer between deferred runs,
 * which would swamp a single call.
 */
const AWAITED_RUN = 10_000;

const CALLS = {
  sync: ['`allreduceSync(array)`', (comm, data) => () => comm.allreduceSync(data)],
  await: ['`await allreduce(array)`', (comm, data) => () => comm.allreduce(data)],
  scalar: ['`allreduceSync(number)`', (comm) => () => comm.allreduceSync(0.5)],
  barrier: ['`barrierSync()`', (comm) => () => comm.barrierSync()],
};

async function time(call, awaited, { rounds, sampleMs }) {
  async function awaitMany(deferred) {
    for (let i = 0; i < AWAITED_RUN; i++) await call();
    deferred.resolve();
  }
  const benchmark = new Benchmark({
    fn: awaited ? (deferred) => void awaitMany(deferred) : call,
    defer: awaited,
    minSamples: rounds,
    minTime: sampleMs / 1e3,
    maxTime: (4 * rounds * sampleMs) / 1e3,
  });
  const complete = new Promise((resolve) => benchmark.on('complete', resolve));
  benchmark.run({ async: true });
  await complete;
  if (benchmark.error) throw benchmark.error;
  const { mean, rme } = benchmark.stats;
  return [(1e9 * mean) / (awaited ? AWAITED_RUN : 1), rme];
}

export default {
  about: 'The cost of a call with no peer, by the benchmark package',
  rows: Object.keys(CALLS),
  sizes: [],

  async run({ rows: names, pace }) {
    const communicator = await connect({ id: createId(), rank: 0, size: 1, backend: 'cpu' });
    const data = Float32Array.of(1, 2);
    const rows = [];
    for (const name of names) {
      const [title, callOf] = CALLS[name];
      rows.push([title, ...(await time(callOf(communicator, data), name === 'await', pace))]);
    }
    assert.deepEqual([...data], [1, 2]);
    await communicator.close();
    const head = ['', 'Nanoseconds', 'Margin, %'];
    return { tables: [{ title: 'One call in a job of one rank', head, rows }] };
  },
};
