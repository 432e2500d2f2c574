import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SLOW } from '../support/commands.js';
import { execute } from '../support/processes.js';
import { installPrefix } from '../support/programs.mjs';

test('the workflows and the CI script pass their linters', { timeout: SLOW }, async ({ skip }) => {
  const prefix =
    installPrefix('actionlint', ['actionlint', 'shellcheck']) ?? skip('no conda client');
  const [actionlint, shellcheck] = [join(prefix, 'bin/actionlint'), join(prefix, 'bin/shellcheck')];
  const clean = { status: 0, stdout: '', stderr: '' };
  expect(await execute([actionlint, '-shellcheck', shellcheck])).toMatchObject(clean);
  expect(await execute([shellcheck, '.ci/run'])).toMatchObject(clean);
});
