// commands.full.test.ts is slow, so this says at once when it would miss a line of the docs.
import { expect, test } from 'vitest';
import { EXCUSES, isExcused, kindOf, LINES, linesIn } from './commands.js';

test('every command line in the docs is of a kind that is run, or has an excuse', () => {
  const unknown = LINES.filter((line) => !isExcused(line) && !kindOf(line.text));
  expect(unknown.map(({ page, text }) => `${page}: ${text}`)).toEqual([]);
});

test('every excuse matches a line', () => {
  expect(EXCUSES.filter(([pattern]) => !LINES.some(({ text }) => pattern.test(text)))).toEqual([]);
});

test('commands are found in blocks and in prose, and mere mentions are not', () => {
  const loop = 'for i in 0 1; do\n  one &\ndone\nwait';
  const page = [
    'Under `srun --mpi` or `collectives run`, try `mpirun -n 2 npx\ncollectives selftest`.',
    '```sh\nfirst \\\n  --flag   # why\n\nsecond |\n  third',
    loop,
    '```\n```text\n`npm start`\n```',
  ];
  expect(linesIn('page', page.join('\n')).map(({ text }) => text)).toEqual([
    'first --flag',
    'second |third',
    loop,
    'mpirun -n 2 npx collectives selftest',
  ]);
});
