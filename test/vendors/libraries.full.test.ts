// A library that is missing, wrong or too old, met through init() on a host that has the cards.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { simEnvironment } from '../sim/index.mjs';
import { startJob } from '../support/job.js';
import type { Vendor } from './stand-in.js';

/** Replaces a word in a file, text or not, with another of the same length. */
function hide(file: string, word: string) {
  const before = readFileSync(file, 'latin1');
  expect(before).toContain(word);
  writeFileSync(file, before.replaceAll(word, `${word.slice(0, -1)}$`), 'latin1');
}

function compile(file: string, source: string) {
  execFileSync('g++', ['-shared', '-fPIC', '-x', 'c', '-', '-o', file], { input: source });
}

/** The ways to damage a copy of the stand-in's folder, and what the error must then name. */
const DAMAGE: [Vendor, string, (at: (file: string) => string) => void, string][] = [
  ['hccl', 'missing', (at) => rmSync(at('libSynapse.so')), 'libSynapse.so'],
  ['hccl', 'no library', (at) => writeFileSync(at('libSynapse.so'), 'version 1'), 'libSynapse.so'],
  ['hccl', "Huawei's", (at) => compile(at('libSynapse.so'), 'void HcclAllReduce() {}'), 'syn'],
  ['hccl', 'too old', (at) => hide(at('libSynapse.so'), 'hcclAlltoAll'), 'hcclAlltoAll'],
  ['hccl', 'lacking a dependency', (at) => hide(at('libSynapse.so'), 'libstandin'), 'libstandi$'],
  ['bkcl', 'missing', (at) => rmSync(at('so/libbkcl.so')), 'libbkcl.so'],
  ['bkcl', 'without its header', (at) => rmSync(at('include/bkcl.h')), 'bkcl.h'],
  ['bkcl', 'no library', (at) => writeFileSync(at('so/libbkcl.so'), 'version 1'), 'libbkcl.so'],
  ['bkcl', 'another library', (at) => compile(at('so/libbkcl.so'), 'int other;'), 'bkcl_'],
  ['bkcl', 'too old', (at) => hide(at('include/bkcl.h'), 'bkcl_send'), 'bkcl_send'],
];

async function startWithCopy(vendor: Vendor, change: (at: (file: string) => string) => void) {
  const top = mkdtempSync(join(tmpdir(), 'collectives-test-'));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const folder = join(top, 'sdk');
  const env = simEnvironment(vendor);
  cpSync(env.STAND_IN_FOLDER!, folder, { recursive: true, verbatimSymlinks: true });
  change((file) => join(folder, file));
  const variable = `COLLECTIVES_${vendor.toUpperCase()}_PATH`;
  const job = await startJob(1, {
    join: false,
    env: { ...env, [variable]: folder, XDG_CACHE_HOME: top },
  });
  return { rank: job.ranks[0]!, folder, variable };
}

test.for(DAMAGE)('%s: %s', async ([vendor, , damage, named]) => {
  const { rank, folder, variable } = await startWithCopy(vendor, damage);
  // With no backend named: cards that cannot be used must not lead to cpu in silence.
  const { failure, listed } = await rank.run(async ({ api, failureOf }) => ({
    failure: await failureOf(api.init()),
    listed: await api.backends(),
  }));
  expect(failure.code).toBe('ERR_UNAVAILABLE');
  for (const part of [named, folder, variable]) expect(failure.message).toContain(part);
  expect(listed.find(({ name }) => name === vendor)).toMatchObject({
    available: false,
    reason: expect.stringContaining(named),
  });
});

test('bkcl: a header that declares more than its library defines still serves', async () => {
  const { rank } = await startWithCopy('bkcl', (at) => {
    hide(at('so/libbkcl.so'), 'bkcl_all_to_all');
    hide(at('so/libxpurt.so'), 'xpu_memcpy_async');
  });
  const moved = await rank.run(async ({ api }) => (await api.init()).alltoall(Int32Array.of(7, 8)));
  expect(moved).toEqual(Int32Array.of(7, 8));
});

test('every rank learns which of them lacks the library', async () => {
  const job = await startJob(3, {
    join: false,
    env: (rank) => ({
      ...simEnvironment('hccl'),
      ...(rank === 1 && { COLLECTIVES_HCCL_PATH: '' }),
    }),
  });
  const failure = {
    code: 'ERR_UNAVAILABLE',
    ranks: [1],
    message: expect.stringMatching(/^On rank 1: Could not find libSynapse/),
  };
  const failures = await job.run(({ api, failureOf }) => failureOf(api.init()));
  expect(failures).toMatchObject([failure, failure, failure]);
});
