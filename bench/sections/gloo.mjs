import { basename } from 'node:path';
import { Grid, sizesOf, targetAt } from '../grid.mjs';
import { canMakeHosts, requireLink, requireOwnCores, requirePlaces, withHosts } from '../hosts.mjs';
import { stopJobs } from '../job.mjs';
import { Entry, ratio } from '../race.mjs';
import { atLeast } from '../report.mjs';

const LAYOUTS = {
  '1+1': {
    title: 'one rank',
    size: 2,
    overTorch: { 8: 4, '64K': 4, '1M': 3, '16M': 1.2 },
    overOpenMpi: { 8: 0.15, '64K': 0.3, '1M': 0.8, '16M': 1 },
  },
  '2+2': { title: 'two ranks', size: 4, overTorch: { 8: 4, '64K': 4, '1M': 3, '16M': 2 } },
};

async function compare(run, { title, size, overTorch, overOpenMpi }, { hosts, across }) {
  const { contenders } = run;
  const env = { COLLECTIVES_BACKEND: 'gloo', COLLECTIVES_CHECK: 1 };
  const ours = contenders.ours({ hosts, size, env });
  await requirePlaces(ours, 'gloo');
  const mpis = overOpenMpi ? contenders.mpis.filter(({ family }) => family === 'openmpi') : [];
  const peers = [
    { job: contenders.gloo({ hosts, size }), targets: overTorch },
    ...mpis.map((mpi) => ({ job: contenders.inC(across(mpi)), targets: overOpenMpi })),
  ].filter(({ job }) => job);

  const grid = await Grid.race(run, (bytes) => ({
    ours: new Entry(ours, { bytes, form: 'await' }),
    peers: peers.map(({ job }) => new Entry(job, { bytes })),
  }));
  for (const entry of grid.map((it) => [it.ours, ...it.peers]).flat()) {
    await requireLink(hosts, entry);
  }
  if (contenders.bind) {
    const isRank = (path = '') =>
      path === process.execPath || /^(python|openmpi)/.test(basename(path));
    requireOwnCores(hosts, isRank, ((1 + peers.length) * size) / 2);
  }

  return {
    title: `The \`gloo\` backend between two network namespaces, ${title} in each`,
    note:
      'A lone awaited float32 sum in place, with the check on, over TCP on a veth pair. MPI is ' +
      `called from C.${contenders.bind ? ' Each namespace has one core.' : ''}`,
    head: ['', ...grid.head],
    rows: [
      ...peers.map(({ job, targets }, index) =>
        grid.row(`${job.title} over ours`, (it, bytes) =>
          atLeast(ratio(it.peers[index], it.ours), targetAt(targets, bytes)),
        ),
      ),
      grid.row('Ours, µs', (it) => it.ours.time),
      ...peers.map(({ job }, index) => grid.row(`${job.title}, µs`, (it) => it.peers[index].time)),
    ],
  };
}

export default {
  about: "The gloo backend against PyTorch's Gloo and Open MPI, between two network namespaces",
  rows: Object.keys(LAYOUTS),
  sizes: sizesOf('8 64K 1M 16M'),

  async run(run) {
    if (!canMakeHosts()) {
      console.error('Left out: gloo, since making two hosts takes root and iproute2.');
      return { tables: [] };
    }
    const tables = [];
    for (const row of run.rows) {
      tables.push(await withHosts((made) => compare(run, LAYOUTS[row], made).finally(stopJobs)));
    }
    return { tables };
  },
};
