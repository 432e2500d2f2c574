// Two hosts on one machine, each with a network and a name of its own. One link joins them, and
// nothing else can be reached. They follow test/hosts/network.ts, which works only inside a test.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Failure } from '../scripts/tools.mjs';
import { allowedCpus } from './machine.mjs';

const NAMESPACES = ['--net', '--uts', '--mount'];
const LINK = 'link0';
const SUBNET = '192.0.2.0/24';
const ADDRESSES = { alpha: '192.0.2.1', beta: '192.0.2.2' };
const SETUP_DEADLINE_MS = 10_000;

/** It takes root and iproute2. */
export function canMakeHosts() {
  const probe = 'mount -t sysfs none /sys; ip link add type veth';
  return spawnSync('unshare', [...NAMESPACES, 'sh', '-ec', probe]).status === 0;
}

/** Gives undefined for a process that has ended. */
function linkOf(pid, name) {
  try {
    return readlinkSync(`/proc/${pid}/${name}`);
  } catch {
    return undefined;
  }
}

class Host {
  #holder;

  /** The namespaces last while `cat` does, so they cannot outlive the benchmark. */
  constructor(name, hostsFile) {
    // UCX looks for interfaces in /sys, which shows the network of whoever mounted it.
    const mounts = 'mount --bind "$1" /etc/hosts; mount -t sysfs none /sys';
    const script = `hostname "$0"; ${mounts}; ip link set lo up; echo; exec cat`;
    this.#holder = spawn('unshare', [...NAMESPACES, 'sh', '-ec', script, name, hostsFile], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    this.name = name;
    /** What a rank on this host needs to find the others. */
    this.env = { MASTER_ADDR: ADDRESSES.alpha, GLOO_SOCKET_IFNAME: LINK };
    this.pid = this.#holder.pid;
    this.prefix = ['nsenter', `--target=${this.pid}`, ...NAMESPACES, '--wd=.'];
  }

  async ready() {
    const { stdout } = this.#holder;
    await once(stdout, 'readable');
    if (!stdout.read()) throw new Failure(`Could not make the host ${this.name}`);
  }

  run(script) {
    const [program, ...args] = this.prefix;
    execFileSync(program, [...args, 'sh', '-ec', script], { timeout: SETUP_DEADLINE_MS });
  }

  /** The bytes that this host has sent over the link. */
  get sent() {
    const lines = readFileSync(`/proc/${this.pid}/net/dev`, 'utf8').split('\n');
    const counters = lines.find((line) => line.includes(`${LINK}:`)).match(/(?<=[:\s])\d+/g);
    return Number(counters[8]);
  }

  /** The ids of this host's processes that run a program whose path passes `test`. */
  processes(test) {
    const network = linkOf(this.pid, 'ns/net');
    return readdirSync('/proc').filter(
      (pid) => /^\d+$/.test(pid) && linkOf(pid, 'ns/net') === network && test(linkOf(pid, 'exe')),
    );
  }

  end() {
    this.#holder.stdin.end();
    this.#holder.stdout.resume();
  }
}

/** The same MPI, set to start one rank on each host and to join them by TCP over the link. */
function across(mpi, hosts, folder) {
  const shell = join(folder, 'remote-shell');
  const slots = hosts.map(({ name }) => `${name}:1`).join();
  const flags =
    mpi.family === 'openmpi'
      ? ['--host', slots, '--bind-to', 'none']
      : ['-hosts', slots, '-launcher', 'rsh', '-launcher-exec', shell, '-iface', LINK];
  return {
    ...mpi,
    command: (ranks) => [...hosts[0].prefix, mpi.mpirun, ...flags, '-n', String(ranks)],
    env: {
      ...mpi.env,
      TMPDIR: folder,
      OMPI_MCA_plm_rsh_agent: shell,
      PRTE_MCA_plm_ssh_agent: shell,
      OMPI_MCA_pml: 'ob1',
      OMPI_MCA_btl: 'tcp,self',
      OMPI_MCA_btl_tcp_if_include: LINK,
      OMPI_MCA_oob_tcp_if_include: LINK,
      UCX_NET_DEVICES: LINK,
      // Otherwise UCX would notice that the hosts share a kernel, and bypass the link.
      UCX_TLS: 'tcp,self',
      FI_PROVIDER: 'tcp',
      FI_TCP_IFACE: LINK,
    },
  };
}

function connect([first, second]) {
  first.run(`ip link add ${LINK} type veth peer name ${LINK} netns ${second.pid}`);
  for (const host of [first, second]) {
    host.run(`ip address add ${ADDRESSES[host.name]}/24 dev ${LINK}; ip link set ${LINK} up`);
    // This is Linux's default. BBR's pacing can halve the speed of one job, and spare the next.
    host.run(`ip route replace ${SUBNET} dev ${LINK} congctl cubic`);
  }
  // The kernel takes up to a second to report the link as running, and UCX ignores it until then.
  for (const host of [first, second]) {
    host.run(`until ip link show ${LINK} | grep -q 'state UP'; do sleep 0.05; done`);
  }
}

/** A script that takes a host's name and a command, as ssh does. */
function remoteShell(hosts) {
  const cases = hosts.map(
    ({ name, prefix }) => `${name}) shift; exec ${prefix.join(' ')} sh -c "$*";;`,
  );
  return `#!/bin/sh\ncase $1 in ${cases.join(' ')} esac\nexit 1\n`;
}

/** Runs `use({ hosts, across })`, which must stop its jobs, and then removes the hosts. */
export async function withHosts(use) {
  const folder = mkdtempSync(join(tmpdir(), 'collectives-hosts-'));
  const hostsFile = join(folder, 'hosts');
  const entries = Object.entries(ADDRESSES).map(([name, address]) => `${address} ${name}\n`);
  writeFileSync(hostsFile, ['127.0.0.1 localhost\n', ...entries].join(''));
  const hosts = Object.keys(ADDRESSES).map((name) => new Host(name, hostsFile));
  try {
    await Promise.all(hosts.map((host) => host.ready()));
    connect(hosts);
    writeFileSync(join(folder, 'remote-shell'), remoteShell(hosts), { mode: 0o755 });
    return await use({ hosts, across: (mpi) => across(mpi, hosts, folder) });
  } finally {
    for (const host of hosts) host.end();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Fails unless our job runs on `backend`, and sees half of its ranks on each host. */
export async function requirePlaces(job, backend) {
  const places = await job.ask({ task: 'place' });
  const isRight = (it) =>
    it.backend === backend && it.size === job.size && 2 * it.localSize === job.size;
  if (!places.every(isRight)) {
    throw new Failure(`The ranks are not on ${backend} and two hosts: ${JSON.stringify(places)}`);
  }
}

/** No allreduce of two hosts can send less than the array from each, so less means a short cut. */
export async function requireLink(hosts, entry) {
  const calls = Math.min(entry.work.mostCalls, Math.ceil(2 ** 22 / entry.work.bytes));
  const before = hosts.map(({ sent }) => sent);
  await entry.run({ calls, batches: 1 });
  if (hosts.some(({ sent }, index) => sent - before[index] < calls * entry.work.bytes)) {
    throw new Failure(`${entry.title} did not send its data over the link`);
  }
}

/** An MPI may bind ranks again as it starts, so this looks at the running threads. */
export function requireOwnCores(hosts, isRank, ranksEach) {
  const cores = hosts.map((host) => {
    const ranks = host.processes(isRank);
    if (ranks.length !== ranksEach) {
      throw new Failure(`${host.name} has ${ranks.length} ranks, not ${ranksEach}`);
    }
    const threads = ranks.flatMap((pid) => readdirSync(`/proc/${pid}/task`));
    return [...new Set(threads.flatMap((thread) => allowedCpus(thread)))];
  });
  if (cores.some(({ length }) => length !== 1) || cores[0][0] === cores[1][0]) {
    throw new Failure(
      `Each host needs a core of its own, but they have CPUs ${cores.join(' and ')}`,
    );
  }
}
