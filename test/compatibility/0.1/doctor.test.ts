// `collectives doctor`, and its JSON.
import { expect, test } from 'vitest';
import { cli, execute, folderWith, jsonOf, MAIN, NODE, onCards, SLOW } from './support.js';

const text = expect.any(String);
const named = (list: { name: string }[], wanted: string) =>
  list.find(({ name }) => name === wanted);
const checkOf = (backend: unknown, name: string) =>
  named((backend as { checks: { name: string }[] }).checks, name);

/** The report on a host that is not ready. An empty PATH hides this machine's own smi tools. */
async function faultsOf(command: string[], env = {}) {
  const { status, stdout } = await execute(command, { ...env, PATH: folderWith() });
  expect(status).toBe(1);
  return JSON.parse(stdout);
}

test('a host with no cards is healthy', async () => {
  const [sysroot, env] = [folderWith(), { PATH: folderWith() }];
  expect(await execute(cli('doctor --sysroot', sysroot), env)).toMatchObject({ status: 0 });
  const report = await jsonOf(cli('doctor --json --sysroot', sysroot), env);
  expect(report).toMatchObject({
    ok: true,
    version: expect.stringMatching(/^\d+\.\d+\.\d+/),
    node: process.versions.node,
    platform: `linux-${process.arch}`,
    container: false,
    addon: { loaded: true, kernels: text },
    auto: { backend: 'cpu' },
    broken: [],
  });
  expect(named(report.backends, 'cpu')).toMatchObject({ available: true, devices: [] });
  expect(named(report.backends, 'hccl')).toMatchObject({ available: false, reason: text });
});

test.each([
  ['bkcl', {}, 'control-node hang-settings bridge'],
  [
    'hccl',
    { moduleId: expect.any(Number) },
    'kernel-modules rdma-devices uverbs rdma-library logs locked-memory versions',
  ],
])("lists a %s host's cards, library and checks", SLOW, async (backend, extra, checks) => {
  const report = await jsonOf(onCards(backend, cli('doctor --json')));
  expect(report).toMatchObject({ ok: true, auto: { backend } });
  const memory = expect.toSatisfy((bytes: number) => bytes >= 2 ** 30);
  const card = { name: text, driver: text, memory, ...extra };
  const busId = expect.stringMatching(/^[\da-f]{4}:[\da-f]{2}:[\da-f]{2}\.\d$/);
  const found = named(report.backends, backend);
  expect(found).toMatchObject({
    available: true,
    library: expect.stringMatching(/^\/.*\/lib(bkcl|Synapse)\.so/),
    version: text,
    devices: [0, 1, 2, 3, 4, 5, 6, 7].map((index) => ({ ...card, index, busId })),
  });
  for (const name of `smi card-nodes visibility library ${checks}`.split(' ')) {
    expect(checkOf(found, name), name).toMatchObject({ status: 'ok', message: text });
  }
});

test('a warning says what to do, and leaves the host ready', SLOW, async () => {
  const report = await jsonOf(onCards('bkcl', cli('doctor --json')), { XPU_EVENT_KL3_ENABLE: 1 });
  expect(checkOf(named(report.backends, 'bkcl'), 'hang-settings')).toMatchObject({
    status: 'warning',
    fix: text,
    where: 'host',
    init: 'warns',
  });
});

test.each([
  ['--backend', 'doctor --json --backend hccl', {}],
  ['COLLECTIVES_BACKEND', 'doctor --json', { COLLECTIVES_BACKEND: 'hccl' }],
])('%s requires that backend', async (_name, words, env) => {
  const report = await faultsOf(cli(`${words} --sysroot`, folderWith()), env);
  expect(report).toMatchObject({ ok: false, broken: ['hccl'] });
  expect(checkOf(named(report.backends, 'hccl'), 'cards')).toMatchObject({ status: 'failed' });
});

test("a container with both vendors' cards, and several faults", async () => {
  const sysroot = folderWith({
    '.dockerenv': '',
    'dev/xpuctrl': '',
    'dev/xpu0': '',
    'dev/accel/accel0': '',
    'sys/class/accel/accel0/device/vendor': '0x1da3',
    'sys/class/accel/accel0/device/pci_addr': '0000:03:00.0',
    'etc/habanalabs/macAddrInfo.json': '{',
  });
  const report = await faultsOf(cli('doctor --json --sysroot', sysroot), {
    HABANA_VISIBLE_DEVICES: 1,
    HABANA_RUNTIME_ERROR: 'no such card',
    HABANA_LOGS: `${sysroot}/dev/xpu0`,
  });
  expect(report).toMatchObject({ container: true, auto: { backend: null, reason: text } });
  const hccl = named(report.backends, 'hccl');
  expect(checkOf(hccl, 'visible-devices')).toMatchObject({ status: 'failed', init: 'warns' });
  expect(checkOf(hccl, 'container-runtime')).toMatchObject({ status: 'warning' });
  expect(checkOf(hccl, 'logs')).toMatchObject({ status: 'failed' });
  expect(checkOf(hccl, 'mac-info')).toMatchObject({
    status: 'failed',
    where: 'container',
    init: 'refuses',
  });
});

test('an addon that does not load is reported', async () => {
  const report = await faultsOf([NODE, '--no-addons', MAIN, 'doctor', '--json']);
  expect(report).toMatchObject({ ok: false, addon: { loaded: false, reason: text } });
});
