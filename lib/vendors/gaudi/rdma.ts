// Checks the host's RDMA support. HCL sets RDMA up whenever it acquires a card, so even a job of
// one rank needs it.
import { join } from 'node:path';
import { describeCards, type HostCard } from '../cards.js';
import { checkNodes, failed, fixHere, fixOnHost, passed, warning, type Check } from '../checks.js';
import { foldersIn, isFile } from '../libraries.js';
import { exists, hostPath, numberedEntries, readText } from '../sysroot.js';
import { verbsNodes } from './cards.js';

export const DRIVER_FIX = 'reinstall the Gaudi driver as root';
const SYMPTOM = 'so acquiring a card gives "ibv initialization failed" or "Device acquire failed"';
const REINSTALL_DRIVER = fixOnHost(`${DRIVER_FIX}; no container flag helps`);

const NEEDED_MODULES = ['habanalabs', 'habanalabs_ib', 'ib_uverbs'];
const NETWORK_MODULES = ['habanalabs_cn', 'habanalabs_en'];
const RDMA_FOLDER = '/opt/habanalabs/rdma-core/src/build/lib';

export function checkRdma(cards: HostCard[]): Check[] {
  return [checkModules(), checkDevices(cards), checkVerbs(cards), checkLibrary()];
}

function checkModules(): Check {
  const name = 'kernel-modules';
  const listed = (readText('/proc/modules') ?? '').split('\n').map((line) => line.split(' ')[0]);
  const all = [...NEEDED_MODULES, ...NETWORK_MODULES];
  // A module that is built into the kernel appears only in /sys.
  const absent = all.filter((it) => !listed.includes(it) && !exists(`/sys/module/${it}`));
  if (absent.length === 0) return passed(name, `Loaded: ${all.join(', ')}`);
  const remedy = fixOnHost(
    `as root, run modprobe -a ${absent.join(' ')}, and if that fails reinstall the Gaudi driver`,
  );
  const report = absent.some((it) => NEEDED_MODULES.includes(it)) ? failed : warning;
  return report(name, `Not loaded: ${absent.join(', ')}`, remedy);
}

function checkDevices(cards: HostCard[]): Check {
  const name = 'rdma-devices';
  // Older releases of the driver name the device hlib_N instead of hbl_N.
  const lacking = cards.filter(({ minor }) =>
    ['hbl', 'hlib'].every((prefix) => !exists(`/sys/class/infiniband/${prefix}_${minor}`)),
  );
  if (lacking.length === 0) return passed(name, 'Each card has its hbl_N in /sys/class/infiniband');
  const message = `/sys/class/infiniband has no hbl_N for ${describeCards(lacking)}, ${SYMPTOM}`;
  return failed(name, message, REINSTALL_DRIVER);
}

function checkVerbs(cards: HostCard[]): Check {
  const name = 'uverbs';
  const own = cards.flatMap(({ minor }) => (minor === undefined ? [] : verbsNodes(minor)));
  const any = numberedEntries('/dev/infiniband', 'uverbs').map((n) => `/dev/infiniband/uverbs${n}`);
  const nodes = own.length > 0 ? own : any;
  if (nodes.length > 0) return checkNodes(name, nodes, DRIVER_FIX);
  return failed(name, `There is no /dev/infiniband/uverbsN, ${SYMPTOM}`, REINSTALL_DRIVER);
}

/**
 * A missing library is only a warning, since the dynamic loader looks in more places than these.
 */
function checkLibrary(): Check {
  const name = 'rdma-library';
  const file = 'libhbl.so';
  const folders = [...foldersIn('RDMA_CORE_LIB'), ...foldersIn('LD_LIBRARY_PATH')];
  const found =
    [...folders, hostPath(RDMA_FOLDER)].some((folder) => isFile(join(folder, file))) ||
    readText('/etc/ld.so.cache')?.includes(`/${file}\0`);
  if (found) return passed(name, `${file} is installed`);
  return warning(
    name,
    `${file} is not in RDMA_CORE_LIB, LD_LIBRARY_PATH or ${RDMA_FOLDER}, and HCL needs it`,
    fixHere('install habanalabs-rdma-core, or set RDMA_CORE_LIB to the folder of that file'),
  );
}
