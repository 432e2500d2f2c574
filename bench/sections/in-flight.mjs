import { basename } from 'node:path';
import { formatSize } from '../../dist/cli/bench/sizes.js';
import { Failure } from '../../scripts/tools.mjs';
import { simEnvironment } from '../../test/sim/index.mjs';
import { systemMpichPeer } from '../contenders.mjs';
import { sizesOf } from '../grid.mjs';
import { canMakeHosts, requireLink, requireOwnCores, requirePlaces, withHosts } from '../hosts.mjs';
import { stopJobs } from '../job.mjs';
import { Entry, median, race, ratios } from '../race.mjs';
import { atLeast, atMost, formatNumber } from '../report.mjs';

const IN_FLIGHT = 200;
const WORK_MICROSECONDS = 200;
/** The stream is watched over several runs of calls, so that the gaps between runs count too. */
const WATCHED_RUNS = 5;
const NOT_A_CARD = "The library is a stand-in, and a stand-in's time is not a card's.";

const MEASURES = ['check', 'child', 'busy'];
const VENDORS = ['bkcl', 'hccl'];
const MEMORIES = ['card', 'host'];
const FAMILIES = ['openmpi', 'mpich'];

/** Those of the words that the rows name, or all if they name none. */
function chosen(words, rows) {
  const named = words.filter((word) => rows.includes(word));
  return named.length > 0 ? named : words;
}

const rangeOf = (values) =>
  [Math.min(...values), Math.max(...values)].map(formatNumber).join(' to ');

function timeOf({ times, work }) {
  const perCall = times.map((time) => time / (work.listLength ?? 1));
  return `${formatNumber(median(perCall))} (${rangeOf(perCall)})`;
}

function comparison(label, over, under, target) {
  const each = ratios(over, under);
  return [label, timeOf(over), timeOf(under), atMost(median(each), target), rangeOf(each)];
}

const inFlightOn = (memory) => ({
  operation: 'unfused',
  form: 'await',
  listLength: IN_FLIGHT,
  bytes: IN_FLIGHT * 1024,
  memory: memory === 'card' ? 'card' : 'ordinary',
});

function onStandIn({ contenders }, vendor, check, options) {
  const env = simEnvironment(vendor, options);
  return contenders.ours({
    env: { ...env, COLLECTIVES_BACKEND: vendor, COLLECTIVES_CHECK: check },
  });
}

/** Its `times` are the percentage of the time for which the idler rank's stream had work. */
class StreamEntry extends Entry {
  /** A job's first calls come with one more collective, so their work is not counted. */
  async warmUp() {
    await this.run({ calls: WATCHED_RUNS, batches: 1 });
  }

  async sample() {
    const { answers } = await this.run({ calls: WATCHED_RUNS, batches: 1 });
    const shares = answers.map(({ work: { busyMicroseconds, spanMicroseconds } }) => {
      // Work beyond that of the calls would pass for a busy card.
      const expected = WATCHED_RUNS * IN_FLIGHT * WORK_MICROSECONDS;
      if (busyMicroseconds !== expected) {
        throw new Failure(`The stream had ${busyMicroseconds} µs of work, not ${expected}`);
      }
      return (100 * busyMicroseconds) / spanMicroseconds;
    });
    return Math.min(...shares);
  }
}

async function onStandIns(run) {
  const measures = chosen(MEASURES, run.rows);
  const rows = { check: [], child: [], busy: [] };
  for (const vendor of chosen(VENDORS, run.rows)) {
    const [unchecked, checked, withChild] = [0, 1, 1].map((check) => onStandIn(run, vendor, check));
    const working = onStandIn(run, vendor, 1, { workMicroseconds: WORK_MICROSECONDS });
    if (measures.includes('child')) await withChild.ask({ task: 'openChild' });
    for (const memory of chosen(MEMORIES, run.rows)) {
      const label = `\`${vendor}\`, ${memory} arrays`;
      const work = inFlightOn(memory);
      const check = measures.includes('check') && new Entry(checked, work);
      const child = measures.includes('child') && new Entry(withChild, work);
      const off = (check || child) && new Entry(unchecked, work);
      await race([check, off, child], run.pace);
      if (check) rows.check.push(comparison(label, check, off, 1.3));
      if (child) rows.child.push(comparison(label, child, off, 1.5));
      if (measures.includes('busy')) {
        const busy = new StreamEntry(working, { ...work, watchStream: true });
        await race([busy], run.pace);
        rows.busy.push([label, atLeast(busy.time, 95), rangeOf(busy.times)]);
      }
    }
    await stopJobs();
  }
  const calls = `${IN_FLIGHT} allreduces of 1 KiB in flight on 2 ranks`;
  return [
    {
      title: 'The check, with calls in flight',
      note: `${calls}. Times are for one call. ${NOT_A_CARD}`,
      head: ['', 'Check on, µs', 'Check off, µs', 'Ratio', 'Range'],
      rows: rows.check,
    },
    {
      title: 'The check, beside an idle child of a `split`',
      note: `${calls}. Times are for one call. ${NOT_A_CARD}`,
      head: ['', 'Check on, a child, µs', 'Check off, no child, µs', 'Ratio', 'Range'],
      rows: rows.child,
    },
    {
      title: 'Share of the time that the stream has work',
      note: `${calls}, with the check on. Each occupies the stream for ${WORK_MICROSECONDS} µs. ${NOT_A_CARD}`,
      head: ['', 'Busy, %', 'Range'],
      rows: rows.busy,
    },
  ];
}

function targetAcrossHosts(bytes) {
  if (bytes === 8) return 4;
  return bytes >= 2 ** 20 ? 1.15 : undefined;
}

async function compareAcross({ contenders, sizes, pace }, hosts, mpi) {
  const ours = contenders.ours({ mpi, env: { COLLECTIVES_CHECK: 1 } });
  const inC = contenders.inC(mpi);
  await requirePlaces(ours, 'mpi');
  const isRank = (path = '') => path === process.execPath || basename(path) === mpi.name;
  const rows = [];
  for (const bytes of sizes) {
    const entries = [
      new Entry(ours, { bytes, form: 'await' }),
      new Entry(inC, { bytes, operation: 'iallreduce' }),
    ];
    await race(entries, pace);
    for (const entry of entries) await requireLink(hosts, entry);
    if (contenders.bind) requireOwnCores(hosts, isRank, 2);
    rows.push(
      comparison(`${mpi.title}, ${formatSize(bytes)}`, ...entries, targetAcrossHosts(bytes)),
    );
  }
  return rows;
}

async function acrossHosts(run) {
  const installed = [...run.contenders.mpis, systemMpichPeer()];
  const mpis = installed.filter((mpi) => run.rows.includes(mpi?.family));
  if (mpis.length === 0) return [];
  if (!canMakeHosts()) {
    console.error('Left out: mpi between two hosts, since making them takes root and iproute2.');
    return [];
  }
  const rows = [];
  for (const mpi of mpis) {
    const compare = ({ hosts, across }) => compareAcross(run, hosts, across(mpi)).finally(stopJobs);
    rows.push(...(await withHosts(compare)));
  }
  return [
    {
      title: 'The `mpi` backend between two network namespaces',
      note: 'A lone awaited float32 sum in place, with the check on, over TCP on a veth pair.',
      head: ['', 'Ours, µs', '`MPI_Iallreduce` from C, µs', 'Ratio', 'Range'],
      rows,
    },
  ];
}

export default {
  about: 'What the check costs: with calls in flight on stand-ins, and on mpi between two hosts',
  rows: [...MEASURES, ...VENDORS, ...MEMORIES, ...FAMILIES],
  sizes: sizesOf('8 1M 16M'),
  // It builds the stand-ins and needs root, which the other sections do not.
  onlyByName: true,

  async run(run) {
    const tables = run.rows.every((row) => FAMILIES.includes(row)) ? [] : await onStandIns(run);
    return { tables: [...tables, ...(await acrossHosts(run))] };
  },
};
