// This folder supports Kunlunxin XPU cards, whose collective library is BKCL. Only the registry
// calls it, on the JavaScript thread that asked. Every program loads this file, so it holds no more
// than is needed to name the cards and to notice them.
import { numberedEntries } from '../sysroot.js';
import type { VendorEntry } from '../types.js';

export const kunlun: VendorEntry<'bkcl'> = {
  backend: 'bkcl',
  title: 'Kunlun',
  flag: 'xpus',
  cardVariable: 'FLAGS_selected_xpus',
  detect: () => kunlunNodes().length > 0,
  load: () => import('./implementation.js'),
};

/** The N of each /dev/xpuN. */
export function kunlunNodes(): number[] {
  return numberedEntries('/dev', 'xpu');
}
