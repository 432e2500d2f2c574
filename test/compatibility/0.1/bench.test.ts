// `collectives bench` and `collectives selftest`, and their JSON.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, execute, folderWith, freePort, jsonOf, libraryOf, MAIN, NODE } from './support.js';
import { onCards, outputOf, program, SLOW } from './support.js';

type Row = Record<string, unknown>;

const text = expect.any(String);
const words = (list: string) => list.split(' ');
const containing = (fields: Row) => expect.objectContaining(fields);
const FLOATS = words('float16 bfloat16 float32 float64');
const DTYPES = [...words('int8 uint8 int16 uint16 int32 uint32 int64 uint64'), ...FLOATS];
const opsOf = (dtype: string) => words(`sum prod max min${FLOATS.includes(dtype) ? ' avg' : ''}`);
const COLLECTIVES = words(
  'allreduce reduce reduceScatter broadcast allgather gather scatter alltoall sendrecv barrier',
);

const setup = (backend: string, devices: unknown[]) => ({
  version: expect.stringMatching(/^\d+\.\d+\.\d+/),
  node: process.versions.node,
  backend,
  library: text,
  kernels: text,
  ranks: devices.map((device, rank) => ({ rank, host: hostname(), device })),
});

test('bench reports times and bandwidths as nccl-tests defines them', async () => {
  const report = await jsonOf(cli('bench -n 3 -b 1K -e 16K -f 4 --iters 3 -w 1 -c 2 --json'));
  const form = { wrong: 0, iters: 3 };
  const call = { collective: 'allreduce', dtype: 'float32', op: 'sum', root: null };
  expect(report).toMatchObject({
    ...setup('cpu', [null, null, null]),
    ...{ memory: 'ordinary', sync: false, wrong: 0 },
    rows: [1024, 4096, 16384].map((size) => ({
      ...call,
      size,
      count: size / 4,
      inPlace: form,
      outOfPlace: form,
    })),
  });
  let total = 0;
  for (const { size, inPlace, outOfPlace } of report.rows) {
    for (const { time, algbw, busbw } of [inPlace, outOfPlace]) {
      expect((algbw * 1e3 * time) / size).toBeCloseTo(1);
      expect(busbw / algbw).toBeCloseTo(4 / 3);
      total += busbw;
    }
  }
  expect(report.averageBusbw / (total / 6)).toBeCloseTo(1);
});

test('bench takes long flags, and wrong is null when nothing is checked', async () => {
  const sizes = '--minbytes 16 --maxbytes 48 --stepbytes 16 --stepfactor 1';
  const rest = '--op max --datatype double --root 1 --iters 1 --warmup_iters 0 --check 0';
  const report = await jsonOf(cli(`bench reduce ${sizes} ${rest} --sync --alloc --json`));
  const call = { collective: 'reduce', dtype: 'float64', op: 'max', root: 1 };
  expect(report).toMatchObject({
    ...setup('cpu', [null, null]),
    ...{ memory: 'alloc', sync: true, wrong: null },
    rows: [16, 32, 48].map((size) => ({
      ...call,
      size,
      count: size / 8,
      inPlace: { wrong: null },
    })),
  });
});

test('bench all times every collective on the card, and plots them', async () => {
  const plot = join(folderWith(), 'speeds.svg');
  const flags = '--backend mock --on-card -b 64 -e 128 -i 64 -d half -r all --iters 1 --json';
  const report = await jsonOf(cli(`bench all ${flags} --plot`, plot));
  const devices = [0, 1].map((index) => ({ index, name: text }));
  expect(report).toMatchObject({ ...setup('mock', devices), memory: 'card', wrong: 0 });
  for (const collective of COLLECTIVES)
    expect(report.rows).toContainEqual(containing({ collective }));
  const broadcast = { collective: 'broadcast', dtype: 'float16', op: null, size: 128, count: 64 };
  for (const root of [0, 1]) expect(report.rows).toContainEqual(containing({ ...broadcast, root }));
  expect(report.rows).toContainEqual(containing({ collective: 'gather', size: 128, count: 32 }));
  expect(report.rows).toContainEqual(containing({ collective: 'broadcast', outOfPlace: null }));
  expect(readFileSync(plot, 'utf8')).toContain('<svg');
});

test('bench takes every dtype and op', async () => {
  const { rows, wrong } = await jsonOf(cli('bench all_reduce -d all -o all -e 8 --iters 1 --json'));
  expect(wrong).toBe(0);
  for (const dtype of DTYPES) {
    for (const op of opsOf(dtype)) expect(rows).toContainEqual(containing({ dtype, op }));
  }
});

test("bench joins a launcher's job, and prints the columns of nccl-tests", async () => {
  const bench = [NODE, MAIN, ...words('bench -b 1M -e 1M -d float -o min --iters 1')];
  const lines = (await outputOf(cli('run -n 2', ...bench))).split('\n');
  const rows = lines
    .map((line) => line.slice('[0] '.length).trim())
    .filter((line) => /^[^#]/.test(line));
  expect(rows).toHaveLength(1);
  expect(rows[0]).toMatch(/^1048576 +262144 +float32 +min +-1(( +[\d.]+){3} +0){2}/);
});

test('bench joins two hosts', SLOW, async () => {
  const job = `--nnodes 2 --master-addr 127.0.0.1 --master-port ${await freePort()} --xpus 3`;
  const onHost = (host: number) => {
    const command = cli(`bench -e 8 --iters 1 --json ${job} --node-rank ${host}`);
    return outputOf(onCards(`--host ${host} bkcl`, command), { COLLECTIVES_TOKEN: 'a secret' });
  };
  const [report] = await Promise.all([onHost(0), onHost(1)]);
  const card = { index: 3, name: text };
  expect(JSON.parse(report)).toMatchObject({
    ...{ backend: 'bkcl', wrong: 0 },
    ranks: [0, 1].map((rank) => ({ rank, host: text, device: card })),
  });
});

/** The report of a job of one rank, which must also be in that rank's log. */
async function withRunFlags(command: string) {
  const folder = folderWith();
  const flags = `--nproc-per-node 1 --backend cpu --max-restarts 1 --master-port ${await freePort()}`;
  const output = await outputOf(cli(`${command} --json ${flags} --log-dir`, folder));
  expect(readFileSync(join(folder, 'rank-0.log'), 'utf8')).toContain(output);
  return JSON.parse(output);
}

test("bench takes run's other flags", async () => {
  const report = await withRunFlags('bench -e 8 --iters 1 --ips 127.0.0.1');
  expect(report).toMatchObject(setup('cpu', [null]));
});

test("selftest takes run's flags, and gives a verdict on every reduction and collective", async () => {
  const report = await withRunFlags('selftest --nnodes 1 --node-rank 0 --master-addr 127.0.0.1');
  expect(report).toMatchObject({ ...setup('cpu', [null]), ok: true, failures: [] });
  for (const name of [...COLLECTIVES, 'broadcastObject', 'allgatherObject', 'split']) {
    expect(report.collectives).toContainEqual(containing({ name, verdict: 'ok' }));
  }
  for (const dtype of DTYPES) {
    for (const op of opsOf(dtype)) {
      const pair = { dtype, op, verdict: 'native', distrusted: false };
      expect(report.reductions).toContainEqual(containing(pair));
    }
  }
});

/** The report of a command that must exit with 1, on a Gaudi host whose library miscounts. */
async function withFaultyLibrary(command: string) {
  const [sound, folder] = [await libraryOf('hccl'), folderWith()];
  const files = ['-o', join(folder, 'libSynapse.so'), program('faulty-hccl.c')];
  const links = [`-Wl,--no-as-needed,-rpath,${dirname(sound)}`, sound, '-ldl'];
  await outputOf(['cc', '-shared', '-fPIC', ...files, ...links]);
  const setting = `COLLECTIVES_HCCL_PATH=${folder}`;
  const { status, stdout, stderr } = await execute(
    onCards('hccl', ['env', setting, ...cli(command)]),
  );
  expect(status, stderr).toBe(1);
  return JSON.parse(stdout);
}

test('bench counts wrong elements, and exits with 1', SLOW, async () => {
  const report = await withFaultyLibrary('bench --hpus 0,1 -b 1M -e 1M --on-card --iters 1 --json');
  const wrong = expect.toSatisfy((count: number) => count > 0);
  expect(report).toMatchObject({ wrong, rows: [{ inPlace: { wrong }, outOfPlace: { wrong } }] });
});

test('selftest says which pairs are composed or wrong, and exits with 1', SLOW, async () => {
  const report = await withFaultyLibrary('selftest --hpus 4,5 --json');
  const devices = [4, 5].map((index) => ({ index, name: text }));
  expect(report).toMatchObject({ ...setup('hccl', devices), ok: false });
  // Which pairs selftest tries with long arrays, and which the library has, may both change.
  for (const pair of [
    { dtype: text, op: text, verdict: 'wrong' },
    { dtype: text, op: text, verdict: 'composed', distrusted: false },
    { dtype: 'int32', op: 'sum', verdict: 'composed', distrusted: true },
  ]) {
    expect(report.reductions).toContainEqual(containing(pair));
  }
  expect(report.collectives).toContainEqual(containing({ name: 'allreduce', verdict: 'wrong' }));
  const failure = { collective: 'allreduce', dtype: text, op: text, detail: text };
  for (const rank of [0, 1])
    expect(report.failures).toContainEqual(containing({ ...failure, rank }));
});
