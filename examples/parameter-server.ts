// A parameter server that fits the line y = 3x + 2. Rank 0 holds the weights, and applies each
// worker's gradient as it arrives. The last worker is slow, and nobody else waits for it.
//
//   npx collectives run -n 3 examples/parameter-server.ts
import { setTimeout as sleep } from 'node:timers/promises';
import { init, recvObject, sendObject } from 'node-collectives';

const UPDATES = 100;
const SERVER = 0;

interface Line {
  slope: number;
  intercept: number;
}

const { rank, size } = await init();
if (size < 2) throw new Error('This needs a server and at least one worker');
await (rank === SERVER ? serve() : work());

async function serve(): Promise<void> {
  const weights: Line = { slope: 0, intercept: 0 };
  // For each worker that is still busy, how many updates its copy of the weights has had.
  const versions = new Map<number, number>();
  for (let to = 1; to < size; to++) {
    versions.set(to, 0);
    await sendObject(weights, { to });
  }

  for (let version = 0; versions.size > 0; version++) {
    // With no `from`, this takes the message of whichever worker is first.
    const { value: gradient, from } = await recvObject<Line>();
    // A gradient of older weights counts for less.
    const rate = 0.2 / (1 + version - versions.get(from)!);
    weights.slope -= rate * gradient.slope;
    weights.intercept -= rate * gradient.intercept;

    const hasMore = version + 1 < UPDATES;
    await sendObject(hasMore ? weights : null, { to: from });
    if (hasMore) versions.set(from, version + 1);
    else versions.delete(from);
  }
  console.log(`y = ${weights.slope.toFixed(1)}x + ${weights.intercept.toFixed(1)}`);
}

async function work(): Promise<void> {
  for (let steps = 0; ; steps++) {
    const { value: weights } = await recvObject<Line | null>({ from: SERVER });
    if (!weights) return console.log(`computed ${steps} of the gradients`);
    if (rank === size - 1) await sleep(50);
    await sendObject(gradientAt(weights), { to: SERVER });
  }
}

/** The gradient of half the mean squared error, on points of this worker's own. */
function gradientAt({ slope, intercept }: Line): Line {
  const points = [-1 / rank, -1, 1, 1 / rank];
  const gradient = { slope: 0, intercept: 0 };
  for (const x of points) {
    const error = slope * x + intercept - (3 * x + 2);
    gradient.slope += (error * x) / points.length;
    gradient.intercept += error / points.length;
  }
  return gradient;
}
