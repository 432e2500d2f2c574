// Finds and loads libSynapse.so, which holds both Synapse and HCCL.
import { dirname } from 'node:path';

import { findFile, loadVersion, notFound, searchFolders, type Library } from '../libraries.js';

const FILE = 'libSynapse.so';
const USUAL_FOLDERS = ['/usr/lib/habanalabs'];

/** Acquires no card. */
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
