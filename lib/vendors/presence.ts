// Whose cards this host has. Every init() asks, so this looks at device nodes and runs nothing.
import { CollectiveError } from '../common/errors.js';
import { exists, numberedEntries, readText } from './sysroot.js';

/** The backends that run on a vendor's cards. */
export type CardBackend = 'bkcl' | 'hccl';

export const HABANA_PCI_VENDOR = '0x1da3';

/** The N of each /dev/xpuN. */
export function kunlunNodes(): number[] {
  return numberedEntries('/dev', 'xpu');
}

/** The N of each /dev/accel/accelN that is a Gaudi: other makers' NPUs have such nodes too. */
export function gaudiNodes(): number[] {
  return numberedEntries('/dev/accel', 'accel').filter((minor) => {
    const device = `/sys/class/accel/accel${minor}/device`;
    const maker = readText(`${device}/vendor`);
    if (maker !== undefined) return maker === HABANA_PCI_VENDOR;
    return exists(`${device}/module_id`) || exists(`/dev/accel/accel_controlD${minor}`);
  });
}

export function vendorsPresent(): CardBackend[] {
  const present: CardBackend[] = [];
  if (kunlunNodes().length > 0) present.push('bkcl');
  if (gaudiNodes().length > 0) present.push('hccl');
  return present;
}

/** The vendor that `auto` picks, if the host has cards. */
export function autoVendor(): CardBackend | undefined {
  const [vendor, rival] = vendorsPresent();
  if (rival === undefined) return vendor;
  throw new CollectiveError(
    'ERR_UNAVAILABLE',
    'This host has both Kunlun and Gaudi cards. Choose bkcl (Kunlun), hccl (Gaudi) or cpu ' +
      'with the backend option, --backend or COLLECTIVES_BACKEND.',
  );
}
