// MPICH's family talks to its launcher over the descriptor that PMI_FD names. Node passes no such
// descriptor on to its children, and uses the number again, so a wrapper such as npx would leave MPI
// to write to something else, and crash.
import { CollectiveError } from '../../common/errors.js';
import { HYDRA_DAEMON, lineage, linkOf } from '../../common/procfs.js';

/** Throws if PMI_FD does not lead to the launcher. */
export function requirePmiDescriptor(): void {
  const { PMI_FD } = process.env;
  if (!PMI_FD) return;
  const processes = lineage();
  const launcher = processes.findIndex(
    ({ command, env }) => HYDRA_DAEMON.test(command) || env.PMI_FD !== PMI_FD,
  );
  const wrappers = processes.slice(1, launcher < 0 ? undefined : launcher);
  const ours = linkOf(process.pid, `fd/${PMI_FD}`);
  const keeper = wrappers.find(({ pid }) => ![ours, ''].includes(linkOf(pid, `fd/${PMI_FD}`)));
  if (ours.startsWith('socket:') && !keeper) return;
  // The outermost wrapper is the one that the user typed.
  const wrapper = wrappers.at(-1)?.words.join(' ').slice(0, 80);
  throw new CollectiveError(
    'ERR_UNAVAILABLE',
    `MPI cannot reach its launcher, because ${wrapper ? `"${wrapper}"` : 'a wrapper'} did not pass ` +
      `on descriptor ${PMI_FD} (PMI_FD). Have the launcher start Node itself: ` +
      'node_modules/.bin/collectives in place of npx collectives, and node --import tsx in place ' +
      "of tsx. Or give MPICH's mpirun the flag -pmi-port",
  );
}
