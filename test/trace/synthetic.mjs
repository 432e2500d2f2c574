// Writes trace files from docs/trace-format.md alone, for tests and benchmarks that need exact times
// or more calls than a job would make in their time.
import { spawnSync } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** @param {object} fields */
export function note(fields) {
  const text = Buffer.from(JSON.stringify(fields));
  const header = Buffer.alloc(8);
  header.writeUInt8(2);
  header.writeUInt32LE(text.length, 4);
  return Buffer.concat([header, text]);
}

export function label(id = 0, name = 'step', operation = 'allreduce') {
  const call = `${operation}(name "${name}")`;
  return note({ type: 'label', id, communicator: 'world', operation, call, bytes: 8, name });
}

export function call({ id = 0, start = 0, duration = 10, queued = 0, waited = 0, flags = 0 }) {
  const record = Buffer.alloc(40);
  record.set([1, flags]);
  record.writeUInt32LE(id, 4);
  record.writeDoubleLE(start, 16);
  record.writeDoubleLE(duration, 24);
  record.writeFloatLE(queued, 32);
  record.writeFloatLE(waited, 36);
  return record;
}

export const end = (dropped = 0) => note({ type: 'end', dropped });

/**
 * Returns the file's path.
 * @param {string} folder
 * @param {{ job?: string, rank?: number, size?: number, host?: number, startedAt?: string }} header
 * @param {Iterable<Buffer>} records
 */
export function writeTrace(folder, header, records) {
  const identity = { job: 'abc', rank: 0, size: 1, host: 0, hostname: 'alpha', pid: 1 };
  const all = { ...identity, backend: 'cpu', startedAt: '2026-01-01T00:00:00.000Z', ...header };
  const path = join(folder, `job-${all.job}-rank-${all.rank}.trace`);
  writeFileSync(path, `node-collectives trace 1\n${JSON.stringify(all)}\n`);
  const pending = [];
  for (const record of records) {
    if (pending.push(record) === 10_000) appendFileSync(path, Buffer.concat(pending.splice(0)));
  }
  appendFileSync(path, Buffer.concat(pending));
  return path;
}

/**
 * @param {number} count
 * @param {boolean} distinctNames
 */
function* manyCalls(count, distinctNames) {
  for (let index = 0; index < count; index++) {
    const id = distinctNames ? index % 4096 : 0;
    if (distinctNames || index === 0) yield label(id, `step ${index}`);
    yield call({ id, start: 20 * index });
  }
  yield end();
}

/**
 * Fills `folder` with a job of two ranks and `count` calls, and merges it in a process of its own.
 * @param {string} folder
 * @param {number} count
 * @param {boolean} distinctNames
 */
export function mergeMany(folder, count, distinctNames) {
  for (const rank of [0, 1]) {
    writeTrace(folder, { rank, size: 2 }, manyCalls(count / 2, distinctNames));
  }
  const probe = `data:text/javascript,process.on('exit',()=>console.error(process.resourceUsage().maxRSS))`;
  const main = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
  const command = ['--import', probe, main, 'trace', folder, '--json', '-o', '/dev/null'];
  const start = performance.now();
  const merge = spawnSync(process.execPath, command, { encoding: 'utf8', maxBuffer: 2 ** 24 });
  if (merge.status !== 0) throw new Error(merge.stderr);
  const seconds = (performance.now() - start) / 1000;
  /** @type {{ ranks: { calls: number }[] }} */
  const { ranks } = JSON.parse(merge.stdout);
  const calls = ranks.reduce((sum, rank) => sum + rank.calls, 0);
  return { calls, seconds, peakMiB: Number(merge.stderr) / 1024 };
}
