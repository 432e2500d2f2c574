// This folder supports Intel Gaudi cards, whose collective library is HCCL. Only the registry calls
// it, on the JavaScript thread that asked. Every program loads this file, so it holds no more than
// is needed to name the cards and to notice them.
import { exists, numberedEntries, readText } from '../sysroot.js';
import type { VendorEntry } from '../types.js';

export const gaudi: VendorEntry<'hccl'> = {
  backend: 'hccl',
  title: 'Gaudi',
  flag: 'hpus',
  cardVariable: 'HLS_MODULE_ID',
  // Without it, all the ranks of a host write to one set of log files.
  rankVariable: 'ID',
  detect: () => gaudiNodes().length > 0,
  load: () => import('./implementation.js'),
};

export const HABANA_PCI_VENDOR = '0x1da3';

/** The N of each /dev/accel/accelN that is a Gaudi. Other vendors' NPUs have such nodes too. */
export function gaudiNodes(): number[] {
  return numberedEntries('/dev/accel', 'accel').filter((minor) => {
    const device = `/sys/class/accel/accel${minor}/device`;
    const pciVendor = readText(`${device}/vendor`);
    if (pciVendor !== undefined) return pciVendor === HABANA_PCI_VENDOR;
    return exists(`${device}/module_id`) || exists(`/dev/accel/accel_controlD${minor}`);
  });
}
