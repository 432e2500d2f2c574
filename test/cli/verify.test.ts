// The pieces that bench and selftest cut, and whether a wrong result in any of them would be seen.
import { expect, test } from 'vitest';
import { COLLECTIVES, shapeOf } from '../../dist/cli/verify/collectives.js';
import { piecesOf, sum } from '../../dist/cli/verify/pieces.js';
import { COLLECTIVES as COMMAND, execute, ROOT } from '../support/processes.js';

test('uneven pieces differ, may be empty, and add up to as much as even ones', () => {
  const countsOf = (count: number) => piecesOf(shapeOf('allgatherv'), count, 3).countsOn(0);
  expect([0, 1, 100].map(countsOf)).toEqual([
    [0, 0, 0],
    [0, 1, 2],
    [50, 100, 150],
  ]);
  expect(piecesOf(shapeOf('allgather'), 100, 3).countsOn(0)).toBeUndefined();
});

test.each([1, 2, 7, 48])('in alltoallv each of %i ranks receives as much as it sends', (size) => {
  const { ofInput } = piecesOf(shapeOf('alltoallv'), 1021, size);
  const sent = Array.from({ length: size }, (_, rank) => ofInput(rank));
  const received = sent.map((_, to) => sum(sent.map((counts) => counts[to]!)));
  expect([...sent.map(sum), ...received]).toEqual(Array(2 * size).fill(1021 * size));
});

test('one wrong bit is found in scan and in every uneven call, in each form', async () => {
  const flags = 'bench all --backend cpu -n 3 -r 2 -o max -b 1K -e 1K --iters 1 -w 0 --json';
  const { stdout } = await execute([...COMMAND, ...flags.split(' ')], {
    env: {
      CORRUPT: 'scan,reduceScatter,allgather,gather,scatter,alltoallv Float32Array',
      NODE_OPTIONS: `--require "${ROOT}test/cli/corrupt.cjs"`,
    },
  });
  const { rows } = JSON.parse(stdout);
  for (const collective of COLLECTIVES.filter((it) => it === 'scan' || shapeOf(it).uneven)) {
    const forms = Object.fromEntries(shapeOf(collective).modes.map((mode) => [mode, { wrong: 1 }]));
    expect(rows[COLLECTIVES.indexOf(collective)]).toMatchObject({ collective, ...forms });
  }
});
