// Has the ranks run random programs, and meanwhile stops and resumes them.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createId } from 'node-collectives';
import { describeStep, generate } from './generate.mjs';
import { randomFrom } from '../random.mjs';

/** It is far above any stop, and below the pool's limit, so that a hang comes with a diagnosis. */
const TIMEOUT_MS = 20_000;
const LONGEST_STOP_MS = 40;

async function stopAtRandom(pool, random, size, isOver) {
  while (!isOver()) {
    const rank = random.below(size);
    pool.signal(rank, 'SIGSTOP');
    await sleep(1 + random.scale(LONGEST_STOP_MS));
    pool.signal(rank, 'SIGCONT');
    await sleep(1 + random.below(20));
  }
}

async function driveProgram(pool, seed, number, size) {
  const random = randomFrom(seed, pool.backend, 'stops', number);
  const details = { id: createId(), controlId: createId(), seed, number, timeout: TIMEOUT_MS };
  let joined = 0;
  let isOver = false;
  let stops;
  const onJoined = () => {
    if (++joined === size && random.chance(0.4))
      stops = stopAtRandom(pool, random, size, () => isOver);
  };
  const runRank = async (_, rank) => {
    const { failure, exit } = await pool.run(rank, 'program', details, onJoined);
    assert(exit === undefined, `Rank ${rank} ended with ${exit}`);
    assert(!failure, `Rank ${rank} failed at ${failure}`);
  };
  try {
    await Promise.all(Array.from({ length: size }, runRank));
  } finally {
    isOver = true;
    await stops;
  }
}

/** Runs the programs that have these numbers. With `lists`, it first prints the steps of each. */
export async function drivePrograms(pool, seed, numbers, lists) {
  let total = 0;
  for (const number of numbers) {
    const { size, steps } = generate(seed, pool.backend, number);
    if (lists) for (const at of steps.keys()) console.log(describeStep(steps, at));
    const repeat = `npm run soak -- --seed ${seed} --backends ${pool.backend} --only-program ${number}`;
    await driveProgram(pool, seed, number, size).catch(({ message }) =>
      assert.fail(`Program ${number}: ${message}\nTo list and repeat it: ${repeat}`),
    );
    total += steps.length;
  }
  return `${numbers.length} programs, of ${total} steps in all, agreed with the model`;
}
