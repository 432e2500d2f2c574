// Finds and loads libSynapse.so, which holds both Synapse and HCCL.
import { dirname } from 'node:path';

import type { HostCard } from '../cards.js';
import { failed, fixHere, passed, warning, type Check } from '../checks.js';
import { findFile, loadVersion, notFound, searchFolders, type Library } from '../libraries.js';

const FILE = 'libSynapse.so';
const USUAL_FOLDERS = ['/usr/lib/habanalabs'];

/** Finds and loads the library, without acquiring a card. */
export async function findHccl(): Promise<Library> {
  const folders = searchFolders('COLLECTIVES_HCCL_PATH', FILE, USUAL_FOLDERS);
  const path = findFile(folders, [FILE]);
  if (path === undefined) {
    const huaweiLibrary = findFile(folders, ['libhccl.so']);
    throw notFound(
      `${FILE}, the library of Intel Gaudi cards`,
      folders,
      (huaweiLibrary === undefined
        ? ''
        : `${huaweiLibrary} is no substitute: Huawei's HCCL is unrelated. `) +
        'Install the Intel Gaudi software or run in its image, or set COLLECTIVES_HCCL_PATH to ' +
        `the folder that holds ${FILE}`,
    );
  }
  const fix =
    'Use the Intel Gaudi software 1.16 or later; COLLECTIVES_HCCL_PATH chooses its folder. ' +
    `If a library that it needs is missing, add ${dirname(path)} to LD_LIBRARY_PATH`;
  return { libraries: [path], path, version: loadVersion('hccl', [path], folders, fix) };
}

/** Loads the library, and checks that it comes from the same release as the cards' driver. */
export async function findLibrary(cards: HostCard[]): Promise<Library & { checks: Check[] }> {
  const library = await findHccl();
  return { ...library, checks: [checkVersions(cards[0]?.driver, library.version)] };
}

function checkVersions(driverText = '', softwareText = ''): Check {
  const name = 'versions';
  const [driver, driverSeries] = /(\d+\.\d+)\.\d+/.exec(driverText) ?? [];
  const [software, softwareSeries] = /(\d+\.\d+)\.\d+/.exec(softwareText) ?? [];
  if (!driver || !software) {
    const message = `The ${driver ? 'software' : 'driver'}'s version is unknown, and the two must match`;
    return warning(name, message, fixHere('compare the versions that hl-smi and the image give'));
  }
  if (driver === software) return passed(name, `Driver and software are both ${driver}`);
  return (driverSeries === softwareSeries ? warning : failed)(
    name,
    `The driver is ${driver} but the software is ${software}`,
    fixHere('install both from one release', `use the image whose tag is ${driver}`),
  );
}
