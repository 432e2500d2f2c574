// Hosts on one machine, each with a network, a name and an /etc/hosts of its own. They can reach
// each other, and nothing else.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { DEADLINE, signal } from '../support/processes.js';

const NAMESPACES = ['--net', '--uts', '--mount'];
const NAMES = ['alpha', 'beta'];

interface HostSpec {
  name: string;
  address: string;
}

export interface NetworkOptions {
  /** How many hosts there are: 2 by default. */
  count?: number;
  /** Between two hosts, delays every packet by 5 ms and drops one in a hundred. */
  lossy?: boolean;
  /** Takes what must be done when the hosts are no longer needed: by default, after the test. */
  onFinished?: (cleanUp: () => void) => void;
}

/** Each host's end of the link. */
export const INTERFACE = 'link0';

const PROBE = 'mount -t sysfs none /sys; ip link add type veth; nft add table ip probe';

/** It takes root, iproute2 and nftables. */
export const canMakeHosts = spawnSync('unshare', [...NAMESPACES, 'sh', '-ec', PROBE]).status === 0;

export interface Host {
  name: string;
  address: string;
  /** A process in its namespaces. */
  pid: number;
  /** Goes before a command, to run it there. */
  prefix: string[];
  /** Kills every process on the host, except the one that keeps its namespaces alive. */
  halt(): void;
}

export interface Network {
  hosts: [Host, Host, ...Host[]];
  /** A program that takes a host's name and a command, as ssh does. */
  remoteShell: string;
  /** A scratch folder, which is removed with the hosts. */
  folder: string;
  /** From now on packets vanish, or those of these TCP ports do, and neither side is told. */
  cut(ports?: readonly number[]): void;
}

export function runOn({ prefix: [program = '', ...args] }: Host, script: string): string {
  return String(execFileSync(program, [...args, 'sh', '-ec', script], { timeout: DEADLINE }));
}

function networkOf(pid: number): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/ns/net`);
  } catch {
    return undefined;
  }
}

/** The namespaces last while `cat` does, so they cannot outlive the test's own process. */
async function startHost(
  spec: HostSpec,
  all: HostSpec[],
  folder: string,
  onFinished: NonNullable<NetworkOptions['onFinished']>,
) {
  // Debian resolves a host's own name to loopback, which is useless to its peers.
  const entries = all.map((it) => `${it === spec ? '127.0.1.1' : it.address} ${it.name}\n`);
  const hostsFile = join(folder, `hosts-${spec.name}`);
  writeFileSync(hostsFile, ['127.0.0.1 localhost\n', ...entries].join(''));

  // UCX looks for interfaces in /sys, which shows the network of whoever mounted it.
  const mounts = 'mount --bind "$1" /etc/hosts; mount -t sysfs none /sys';
  const script = `hostname "$0"; ${mounts}; ip link set lo up; echo; exec cat`;
  const holder = spawn('unshare', [...NAMESPACES, 'sh', '-ec', script, spec.name, hostsFile], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  await once(holder.stdout, 'readable');
  const { pid = NaN } = holder;
  const network = networkOf(pid);
  if (!holder.stdout.read() || !network) throw new Error(`Could not make the host ${spec.name}`);

  // A launcher's daemons leave our process group, so they are found by their network namespace,
  // which only this test's processes are in.
  const halt = () => {
    for (const other of readdirSync('/proc').map(Number)) {
      if (other !== pid && networkOf(other) === network) signal(other, 'SIGKILL');
    }
  };
  onFinished(() => {
    halt();
    holder.stdin.end();
  });
  return { ...spec, pid, halt, prefix: ['nsenter', `--target=${pid}`, ...NAMESPACES, '--wd=.'] };
}

/** Hosts for the current test alone, unless `onFinished` says otherwise. */
export async function startNetwork(options: NetworkOptions = {}): Promise<Network> {
  const { count = 2, lossy = false, onFinished = onTestFinished } = options;
  const folder = mkdtempSync(join(tmpdir(), 'collectives-hosts-'));
  onFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  const specs = Array.from({ length: count }, (_, index) => ({
    name: NAMES[index] ?? `host${index}`,
    address: `192.0.2.${index + 1}`,
  }));
  const start = (spec: HostSpec) => startHost(spec, specs, folder, onFinished);
  const started = await Promise.all(specs.map(start));
  const hosts = started as Host[] as Network['hosts'];

  // The indices leave room for an interface that is listed before the link.
  const index = (name: string) => (name === INTERFACE ? 'index 100' : '');
  const link = (from: Host, name: string, to: { pid: number }) =>
    runOn(
      from,
      `ip link add ${name} ${index(name)} type veth peer name ${INTERFACE} index 101 netns ${to.pid}`,
    );
  if (count === 2 && !lossy) {
    link(hosts[0], INTERFACE, started[1]!);
  } else {
    const middle = await start({ name: 'switch', address: '' });
    if (!lossy) runOn(middle, 'ip link add switch type bridge; ip link set switch up');
    for (const [index, host] of started.entries()) {
      link(middle, `port${index}`, host);
      runOn(middle, `ip link set port${index} up ${lossy ? '' : 'master switch'}`);
      // Otherwise the kernel would pass on many packets as one.
      if (lossy) runOn(host, `ip link set ${INTERFACE} gso_max_segs 1`);
    }
    const [program = '', ...args] = middle.prefix;
    const relay = join(import.meta.dirname, 'lossy-link.py');
    if (lossy) spawn(program, [...args, 'python3', relay, 'port0', 'port1'], { stdio: 'ignore' });
  }
  for (const host of hosts) {
    runOn(host, `ip address add ${host.address}/24 dev ${INTERFACE}; ip link set ${INTERFACE} up`);
  }

  // The kernel takes up to a second to report the link as running, and UCX ignores it until then.
  for (const host of hosts) {
    runOn(host, `until ip link show ${INTERFACE} | grep -q 'state UP'; do sleep 0.05; done`);
  }

  const remoteShell = join(folder, 'remote-shell');
  const cases = hosts.map(
    ({ name, prefix }) => `${name}) shift; exec ${prefix.join(' ')} sh -c "$*";;`,
  );
  writeFileSync(remoteShell, `#!/bin/sh\ncase $1 in ${cases.join(' ')} esac\nexit 1\n`, {
    mode: 0o755,
  });

  const cut: Network['cut'] = (ports) => {
    const set = `{ ${ports?.join()} }`;
    const filter = ports ? `tcp sport ${set} tcp dport ${set}` : '';
    const chain = `chain in { type filter hook input priority 0; iifname ${INTERFACE} ${filter} drop; };`;
    for (const host of hosts) runOn(host, `nft 'table ip cut { ${chain} }'`);
  };
  return { hosts, remoteShell, folder, cut };
}
