// What a rank measures about itself, other than the time of a call.
import { existsSync, readFileSync } from 'node:fs';
import { monitorEventLoopDelay, performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { GCProfiler, getHeapStatistics } from 'node:v8';

const onesOf = (bytes) => new Float32Array(Math.ceil(bytes / 4)).fill(1);

function verify(data, expected) {
  for (let index = 0; index < data.length; index++) {
    if (data[index] !== expected) throw new Error(`${data[index]} at ${index}, not ${expected}`);
  }
}

async function millisecondsOf(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/**
 * Times one call by itself. Then starts another, has rank 0 compute for `factor` times that long,
 * and times the wait that remains.
 */
export async function overlap(join, { bytes, factor }) {
  const communicator = await join();
  const data = onesOf(bytes);
  await communicator.barrier();
  const alone = await millisecondsOf(() => communicator.allreduce(data));
  await communicator.barrier();
  const start = performance.now();
  const pending = communicator.allreduce(data);
  const returned = performance.now() - start;
  while (communicator.rank === 0 && performance.now() < start + factor * alone);
  const left = await millisecondsOf(() => pending);
  verify(data, communicator.size ** 2);
  return { alone, returned, left };
}

/** The event loop's delay, in milliseconds, through a stream of awaited calls. */
export async function loopDelay(join, { bytes, calls }) {
  const communicator = await join();
  const data = onesOf(bytes);
  const delay = monitorEventLoopDelay({ resolution: 1 });
  await communicator.barrier();
  delay.enable();
  // The sleeps let the monitor's timer fire before and after the calls, so that an event loop which
  // was blocked throughout is recorded as one long delay.
  await sleep(2);
  for (let call = 0; call < calls; call++) await communicator.allreduce(data);
  await sleep(2);
  delay.disable();
  verify(data, communicator.size ** calls);
  return { p99: delay.percentile(99) / 1e6, worst: delay.max / 1e6 };
}

function heapBytesOf(action) {
  const profiler = new GCProfiler();
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  action();
  const grown = getHeapStatistics().used_heap_size - before;
  const used = ({ heapStatistics }) => heapStatistics.usedHeapSize;
  const { statistics } = profiler.stop();
  return statistics.reduce((sum, gc) => sum + used(gc.beforeGC) - used(gc.afterGC), grown);
}

export async function place(join) {
  const { backend, size, localSize } = await join();
  return { backend, size, localSize };
}

const children = [];

/** Splits off a child with every rank in it, which stays open and idle from then on. */
export async function openChild(join) {
  const child = await (await join()).split({ color: 0 });
  // A reference keeps the child from being collected.
  children.push(child);
  verify(await child.allreduce(onesOf(1024)), child.size);
  return {};
}

const mallocs = { exports: undefined };

/**
 * Counts what many Sync calls allocate, natively and on the JavaScript heap. Looking up the path
 * `mark` shows strace where the calls begin and end. With `control`, the call is replaced by one
 * that allocates in both ways and makes a system call, to show that the counters work.
 */
export async function allocations(join, { bytes, calls, control, library, mark }) {
  const communicator = await join();
  if (!mallocs.exports) process.dlopen(Object.assign(mallocs, { exports: {} }), library);
  const data = onesOf(bytes).fill(communicator.rank);
  const options = { op: 'max' };
  const call = control
    ? () => existsSync(new URL('.', import.meta.url))
    : () => communicator.allreduceSync(data, options);
  const repeat = () => {
    for (let i = 0; i < calls; i++) call();
  };
  let native;
  const heap = heapBytesOf(() => {
    communicator.barrierSync();
    existsSync(mark);
    const before = mallocs.exports();
    repeat();
    native = mallocs.exports() - before;
    existsSync(mark);
  });
  if (!control) verify(data, communicator.size - 1);
  return { native, heap };
}

export function mebibytesOf(field) {
  const status = readFileSync('/proc/self/status', 'utf8');
  return new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)[1] / 1024;
}

/** The first task of a rank: its peak memory, over what it had before it loaded the package. */
export async function footprint(join, { bytes }) {
  const data = onesOf(bytes);
  const bare = mebibytesOf('VmRSS');
  const communicator = await join();
  communicator.allreduceSync(data);
  await communicator.allreduce(data);
  const extra = mebibytesOf('VmHWM') - bare;
  verify(data, communicator.size ** 2);
  const { byteCountsOf } = await import('../../dist/api/internals.js');
  const before = byteCountsOf(communicator);
  communicator.allreduceSync(data);
  const { movedBytes, sharedBytes } = byteCountsOf(communicator);
  verify(data, communicator.size ** 3);
  return { extra, shared: sharedBytes / 2 ** 20, moved: (movedBytes - before.movedBytes) / bytes };
}
