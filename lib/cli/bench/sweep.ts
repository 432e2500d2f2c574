// Times and checks collectives over a range of sizes. Every rank runs this, and gets every row.
import { sizeOf, type DType, type Op } from '../../common/dtypes.js';
import type { Communicator } from '../../index.js';
import { opsFor, shapeOf, type Collective, type BufferMode } from '../verify/collectives.js';
import { sum } from '../verify/pieces.js';
import type { Memory } from '../verify/test-buffer.js';
import { Workspace, type VerifiedRun } from '../verify/verified-run.js';
import { checkedCalls, checkInFlight, repeat, type Queuing } from './in-flight.js';
import { sizesOf, type Sweep } from './sizes.js';

/** What to run for each collective, as the flags chose it. */
export interface SweepSettings extends Sweep {
  dtypes: DType[];
  ops: Op[];
  root: number | 'all';
  /** The number of timed calls. By default, it is as many as fill `TIMED_MS`. */
  iters?: number;
  warmup: number;
  check: number;
  sync: boolean;
  /** How many calls are made before each wait. */
  inFlight: number;
  memory: Memory;
}

export interface Measurement {
  /** Microseconds for one call, averaged over the ranks. */
  time: number;
  /** This and `busbw` are bandwidths in GB/s, with 10^9 bytes to the GB. */
  algbw: number;
  busbw: number;
  /** The number of wrong elements on all ranks together, or null if results were not checked. */
  wrong: number | null;
  iters: number;
}

export interface Row extends Record<BufferMode, Measurement | null> {
  collective: Collective;
  /** The size in bytes of the input or the output, whichever is longer. */
  size: number;
  /** The number of elements in one rank's piece, or the mean if they are uneven. */
  count: number;
  dtype: DType;
  op: Op | null;
  root: number | null;
}

const TIMED_MS = 50;
const MIN_ITERS = 5;
/** nccl-tests rounds each rank's piece down to a multiple of this many bytes. */
const PIECE_ALIGNMENT = 16;

export async function* sweep(
  communicator: Communicator,
  collective: Collective,
  settings: SweepSettings,
): AsyncGenerator<Row> {
  const { empty, rooted, divided, batched, modes, busFactor } = shapeOf(collective);
  const pieces = divided ? communicator.size : 1;
  const roots = settings.root === 'all' ? [...Array(communicator.size).keys()] : [settings.root];
  const queuing = { inFlight: settings.inFlight, batched };

  for (const dtype of empty ? settings.dtypes.slice(0, 1) : settings.dtypes) {
    const width = sizeOf(dtype);
    const unit = divided ? PIECE_ALIGNMENT : width;
    const countOf = (bytes: number) => (Math.floor(bytes / pieces / unit) * unit) / width;
    const capacity = empty ? 0 : countOf(settings.maxbytes) * pieces;
    const workspace = new Workspace(communicator, dtype, capacity, settings.memory);

    for (const op of opsFor(collective, dtype, settings.ops)) {
      for (const root of rooted ? roots : [undefined]) {
        for (const count of distinct(empty ? [0] : sizesOf(settings), countOf)) {
          const size = count * pieces * width;
          const call = { collective, size, count, dtype, op: op ?? null, root: root ?? null };
          const row: Row = { ...call, outOfPlace: null, inPlace: null };
          const isQueued = settings.inFlight > 1 && settings.check > 0;
          const spares = Array.from(
            { length: isQueued ? checkedCalls(size, queuing) : 0 },
            () => new Workspace(communicator, dtype, count * pieces, settings.memory),
          );
          for (const mode of modes) {
            const spec = { collective, op, root, count, mode, sync: settings.sync };
            const run = workspace.prepare(spec);
            const checked = spares.map((spare) => spare.prepare(spec));
            const { time, iters } = await measure(communicator, run, { ...settings, ...queuing });
            const check = isQueued ? () => checkInFlight(checked, run, queuing) : run.check;
            const wrong = await countWrong(communicator, check, settings.check);
            const algbw = size / time / 1e3;
            const busbw = algbw * busFactor(communicator.size);
            row[mode] = { time, algbw, busbw, wrong, iters };
          }
          for (const spare of spares) spare.free();
          yield row;
        }
      }
    }
    workspace.free();
  }
}

/** Neighbouring sizes can round to one count, which is then timed once. */
function* distinct(sizes: Iterable<number>, countOf: (bytes: number) => number): Generator<number> {
  let previous;
  for (const bytes of sizes) {
    const count = countOf(bytes);
    if (count !== previous) yield count;
    previous = count;
  }
}

async function measure(
  communicator: Communicator,
  run: VerifiedRun,
  settings: SweepSettings & Queuing,
) {
  await run.reset();
  await repeat(run, settings.warmup, settings);
  const timeOf = (calls: number) => meanTime(communicator, () => repeat(run, calls, settings));
  const iters = settings.iters ?? (await calibrate(timeOf, settings));
  return { time: (1e3 * (await timeOf(iters))) / iters, iters };
}

async function countWrong(communicator: Communicator, check: VerifiedRun['check'], rounds: number) {
  let wrong = 0;
  for (let round = 0; round < rounds; round++) wrong += await check();
  return rounds > 0 ? total(communicator, wrong) : null;
}

/**
 * Measures how many calls fill `TIMED_MS`, in whole runs of calls in flight. These calls also give
 * V8 time to compile the path.
 */
async function calibrate(
  timeOf: (calls: number) => Promise<number>,
  { inFlight }: Queuing,
): Promise<number> {
  for (let calls = inFlight; ; calls *= 4) {
    const milliseconds = await timeOf(calls);
    if (milliseconds >= TIMED_MS / 10) {
      const wanted = Math.max(MIN_ITERS, (calls * TIMED_MS) / milliseconds);
      return Math.ceil(wanted / inFlight) * inFlight;
    }
  }
}

/** Returns the milliseconds that the calls took, averaged over the ranks so that all agree. */
async function meanTime(communicator: Communicator, calls: () => Promise<void>): Promise<number> {
  await communicator.barrier();
  const start = performance.now();
  await calls();
  return (await total(communicator, performance.now() - start)) / communicator.size;
}

/**
 * Sums a number over the ranks. It avoids allreduce, which is under test and could hide its own
 * faults.
 */
async function total(communicator: Communicator, own: number): Promise<number> {
  return sum(await communicator.allgatherObject(own));
}
