import { join } from 'node:path';
import { expect } from 'vitest';
import { folderWith, until } from '../launch/support.js';
import { ROOT, type Started } from '../support/processes.js';
import type { onHost } from './support.js';

const TIMEOUT_MS = 200;
export const SHORT_LIMITS = {
  COLLECTIVES_JOIN_TIMEOUT: String(TIMEOUT_MS),
  COLLECTIVES_INTERNAL_WARN_MS: '50',
};

/** A program whose every timeout is shorter than the debugger's pauses. It also forks a child. */
export function debuggedProgram(name: string): string {
  const api = JSON.stringify(join(ROOT, 'dist/index.js'));
  const imports = name.endsWith('.cjs')
    ? `const api = require(${api}); const { fork } = require('node:child_process');`
    : `import * as api from ${api}; import { fork } from 'node:child_process';`;
  // Node stops in its own loader before TypeScript that runs as CommonJS.
  const source = `${imports} ${name === 'app.ts' ? 'debugger;' : ''}
    async function main() {
      const comm = await api.init({ timeout: ${TIMEOUT_MS} });
      await api.init({ timeout: ${TIMEOUT_MS} });
      console.log('held', comm.rank);
      await comm.barrier();
      console.log('sum', await comm.allreduce(1, { timeout: 0.001 }));
      if (comm.rank === 1) fork(process.argv[1].replace(/app\\.\\w+$/, 'child.cjs'));
    }
    void main();`;
  return join(folderWith({ [name]: source, 'child.cjs': `console.log('child')` }), name);
}

/** Attaches to rank 1, holds it twice past the timeouts, and returns what the debugger saw. */
export async function debugRankOne(host: ReturnType<typeof onHost>, job: Started): Promise<string> {
  const address = /\[1\] Debugger listening on (ws:\/\/127\.0\.0\.1:\d+\/\S+)\n/;
  await until(() => address.test(job.stderr));
  const flags = 'WebSocket' in globalThis ? [] : ['--experimental-websocket'];
  const args = [join(ROOT, 'test/status/debugger.mjs'), address.exec(job.stderr)![1]!];
  const seen = await host.run([process.execPath, ...flags, ...args, String(4 * TIMEOUT_MS)]);
  expect((await job.exited).status, job.stderr).toBe(0);
  expect(job.stdout).toContain('[1] sum 2');
  expect(job.stdout).toContain('[1] child');
  expect(job.stderr.match(/Debugger listening/g)).toHaveLength(1);
  expect(job.stderr).not.toMatch(/Warning|has waited|failed/);
  return seen.stdout + (seen.status === 0 ? '' : seen.stderr);
}
