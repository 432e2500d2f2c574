// The type programs have their own tsconfig.json, so that they are checked as a user's would be.
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { execute, NODE, program, SLOW } from './support.js';

test('programs that use every exported type compile under strict', SLOW, async () => {
  const typescript = dirname(createRequire(import.meta.url).resolve('typescript/package.json'));
  const tsc = [NODE, join(typescript, 'bin/tsc'), '--project', program('tsconfig.json')];
  expect(await execute(tsc)).toMatchObject({ status: 0, stdout: '' });
});
