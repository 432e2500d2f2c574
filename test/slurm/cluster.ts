// A real Slurm whose two nodes are the hosts of a test network. It writes only to that network's
// folder, and its daemons end with the hosts.
import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { canMakeHosts, INTERFACE, runOn, startNetwork, type Network } from '../hosts/network.js';
import { execute, ROOT, type Environment } from '../support/processes.js';
import { onPath } from '../support/programs.mjs';

/** On Debian: apt install slurmctld slurmd slurm-client munge */
export const canRunSlurm = canMakeHosts && ['slurmctld', 'slurmd', 'srun', 'munged'].every(onPath);

const NOBODY = ['--reuid', 'nobody', '--regid', 'nogroup', '--clear-groups'];

/** Jobs belong to an ordinary user, unless Node or the checkout is closed to others. */
function asUser(): string[] {
  const probe = spawnSync('setpriv', [...NOBODY, process.execPath, `${ROOT}dist/index.js`]);
  return probe.status === 0 ? ['setpriv', ...NOBODY] : [];
}

function configure({ hosts, folder }: Network): void {
  const nodes = hosts.map(({ name, address }) => `NodeName=${name} NodeAddr=${address} CPUs=8`);
  const settings = `
    ClusterName=test
    SlurmctldHost=${hosts[0].name}(${hosts[0].address})
    AuthInfo=socket=${folder}/munge.socket
    StateSaveLocation=${folder}
    SlurmctldPidFile=${folder}/controller.pid
    SlurmctldLogFile=${folder}/controller.log
    SlurmdPidFile=${folder}/%n/pid
    SlurmdLogFile=${folder}/%n/log
    SlurmdSpoolDir=${folder}/%n
    TmpFS=${folder}/%n
    MailProg=/bin/true
    ProctrackType=proctrack/linuxproc
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SchedulerParameters=batch_sched_delay=0
    SlurmdParameters=config_overrides
    ${nodes.join('\n')}
    PartitionName=all Nodes=ALL Default=YES\n`;
  writeFileSync(join(folder, 'slurm.conf'), settings.replace(/^ +/gm, ''));
  // Otherwise slurmd would look for cgroups, which these hosts do not have.
  writeFileSync(join(folder, 'cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  for (const { name } of hosts) mkdirSync(join(folder, name));
  chmodSync(folder, 0o755);
}

function startDaemons({ hosts, folder }: Network): void {
  const files = ['key', 'pid', 'log', 'seed'].map((it) => `--${it}-file=munge.${it}`);
  const munge = files.map((flag) => flag.replace('=', `=${folder}/`)).join(' ');
  const configured = `export SLURM_CONF=${folder}/slurm.conf; exec >/dev/null`;
  runOn(
    hosts[0],
    `${configured}; mungekey --create --keyfile ${folder}/munge.key
    munged --socket ${folder}/munge.socket ${munge}; slurmctld -c`,
  );
  for (const host of hosts) runOn(host, `${configured}; slurmd`);
  runOn(hosts[0], `${configured}; until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.1; done`);
}

/** Returns a function that runs a shell script on the first node, in a new folder. */
export function useSlurm() {
  const cleanUps: (() => void)[] = [];
  let network: Network;
  let user: string[];
  beforeAll(async () => {
    network = await startNetwork({ onFinished: (cleanUp) => cleanUps.unshift(cleanUp) });
    user = asUser();
    configure(network);
    startDaemons(network);
  });
  afterAll(() => cleanUps.forEach((cleanUp) => cleanUp()));

  return (script: string, env?: Environment) => {
    const cwd = mkdtempSync(join(network.folder, 'job-'));
    chmodSync(cwd, 0o777);
    return execute([...network.hosts[0].prefix, ...user, 'bash', '-ec', script], {
      cwd,
      env: {
        HOME: cwd,
        TMPDIR: undefined,
        SLURM_CONF: join(network.folder, 'slurm.conf'),
        // These keep MPI on the link, though the nodes share a kernel.
        OMPI_MCA_btl: 'tcp,self',
        OMPI_MCA_btl_tcp_if_include: INTERFACE,
        OMPI_MCA_mpi_yield_when_idle: '1',
        UCX_NET_DEVICES: INTERFACE,
        UCX_TLS: 'tcp,self',
        ...env,
      },
    });
  };
}
