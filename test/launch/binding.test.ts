// `--bind`, on this machine's own CPUs and on the topology of a made-up host.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { divideCpus, parseCpuList } from '../../dist/cli/run/binding.js';
import { statusField } from '../../dist/common/procfs.js';
import { createFakeHost } from '../host/fake-host.mjs';
import { COLLECTIVES, execute } from '../support/processes.js';
import { folderWith, run, sortedLines } from './support.js';

const [A, B] = parseCpuList(statusField(process.pid, 'Cpus_allowed_list'));
const SHOW = ['sh', '-c', 'grep Cpus_allowed_list /proc/self/status | cut -f2'];

function bindOnTwoCpus(flags: string[], env = {}) {
  const command = [
    'taskset',
    '-c',
    `${A},${B}`,
    ...COLLECTIVES,
    'run',
    '--bind',
    ...flags,
    ...SHOW,
  ];
  return execute(command, { env });
}

test.runIf(B)('more ranks than allowed CPUs share them, and the launcher says so', async () => {
  const { stdout, stderr } = await bindOnTwoCpus(['-n', '3']);
  expect(sortedLines(stdout)).toEqual([`[0] ${A}`, `[1] ${A}`, `[2] ${B}`]);
  expect(stderr).toBe('collectives: --bind has 3 ranks for 2 CPUs, so some ranks share one\n');
});

test.runIf(B).each(['--xpus 0,1', '-n 2'])('with %s, a rank is near its card', async (flags) => {
  const { env, cards } = createFakeHost(folderWith(), 'bkcl', { cards: 2 });
  for (const { busId, index } of cards) {
    const folder = join(env.COLLECTIVES_INTERNAL_SYSROOT, 'sys/bus/pci/devices', busId);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'local_cpulist'), `${index === 0 ? B : A}\n`);
  }
  const { stdout, stderr } = await bindOnTwoCpus(flags.split(' '), env);
  expect([...sortedLines(stdout), stderr]).toEqual([`[0] ${B}`, `[1] ${A}`, '']);
});

test('without taskset, the error names it', async () => {
  const { status, stderr } = await run(['--bind', '/bin/true'], { env: { PATH: folderWith() } });
  expect(stderr).toContain('--bind needs taskset');
  expect(status).toBe(1);
});

// Even CPUs are on node 0 and odd ones on node 1, and CPUs n and n + 4 are one core.
test.each([
  ['0-7', '- -', '0,4,2,6 1,5,3,7'],
  ['0-7', '- - -', '0,4 2,6 1,5,3,7'],
  ['0-7', '- - - - -', '0 4,2 6 1,5 3,7'],
  ['1-2,5', '- -', '2 1,5'],
  ['0-7', 'odd even odd', '1,5 0,4,2,6 3,7'],
  ['0-7', 'odd', '1,5,3,7'],
  ['0,2', 'odd even', '0 2'],
  ['0-2,4', 'odd odd', '0,4 2,1'],
  ['0-7', 'odd unlisted', '0,4,2,6 1,5,3,7'],
])('CPUs %s, for ranks on the cards "%s", are divided into %s', (allowed, busIds, shares) => {
  const files: Record<string, string> = {
    'sys/bus/pci/devices/even/local_cpulist': '0,2,4,6\n',
    'sys/bus/pci/devices/odd/local_cpulist': '1,3,5,7\n',
  };
  for (let cpu = 0; cpu < 8; cpu++) {
    const folder = `sys/devices/system/cpu/cpu${cpu}`;
    files[`${folder}/node${cpu % 2}`] = '';
    files[`${folder}/topology/thread_siblings_list`] = `${cpu % 4},${(cpu % 4) + 4}\n`;
  }
  vi.stubEnv('COLLECTIVES_INTERNAL_SYSROOT', folderWith(files));
  onTestFinished(() => void vi.unstubAllEnvs());
  const cards = busIds
    .split(' ')
    .map((busId, index) => (busId === '-' ? undefined : { index, name: 'card', busId }));
  expect(divideCpus(parseCpuList(allowed), cards).join(' ')).toBe(shares);
});
