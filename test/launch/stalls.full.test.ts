// Which rank the launcher's last line names when ranks time out.
import { createId } from 'node-collectives';
import { expect, test } from 'vitest';
import { cluster, program, run } from './support.js';

const JOIN = `
    const world = await api.init({ timeout: 2000 });
    const hang = () => sleep(300_000);`;
const lastLine = (stderr: string) => stderr.trimEnd().split('\n').at(-1);
const blaming = (name: string) =>
  `collectives: ${name} stalled the job: other ranks timed out waiting for it`;

test.for([
  [
    'a split renumbers it, and the error is caught',
    `${JOIN}
      const reversed = await world.split({ color: 0, key: -rank });
      if (rank === 2) await hang();
      try { reversed.barrierSync(); } catch { process.exit(1); }`,
  ],
  [
    'it holds up a rank on another communicator',
    `${JOIN}
      const pair = await world.split({ color: rank === 0 ? 0 : 1 });
      if (rank === 2) await hang();
      await (rank === 0 ? world.recv(new Int32Array(1), { from: 1 }) : pair.barrier());`,
  ],
  ['it never joins', 'await (rank === 2 ? sleep(300_000) : api.init({ joinTimeout: 5000 }));'],
])('the last line names the stuck one, though %s', async ([, body = '']) => {
  const { status, stderr } = await run(['-n', '3', program(body)]);
  expect(lastLine(stderr), stderr).toBe(blaming('rank 2'));
  expect(status).toBe(1);
});

test('every host names the stuck one', async () => {
  const startHost = await cluster(2);
  const app = program(`${JOIN} await (rank === 1 ? hang() : world.barrier());`);
  for (const launcher of [0, 1].map((host) => startHost(host, ['--backend', 'mock', app]))) {
    expect((await launcher.exited).status).toBe(1);
    expect(lastLine(launcher.stderr), launcher.stderr).toBe(blaming('rank 1'));
  }
});

test.for([
  ['in a deadlock', `${JOIN} await world.recv(new Int32Array(1), { from: 1 - rank });`],
  [
    'by the numbers of connect()',
    `const own = await api.connect({ id: '${createId()}', rank: 1 - rank, size: 2, timeout: 2000 });
      await (rank === 1 ? sleep(300_000) : own.barrier());`,
  ],
])('no rank is called stuck %s', async ([, body = '']) => {
  const { stderr } = await run(['-n', '2', program(body)]);
  expect(lastLine(stderr), stderr).toMatch(/rank \d failed first: .*timed out/);
});
