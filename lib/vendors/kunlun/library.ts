// Finds the Kunlun SDK, builds the bridge to it unless that is cached, and loads both.
import { passed, type Check } from '../checks.js';
import { loadVersion, type Library } from '../libraries.js';
import { bridgeFor, findCompiler } from './bridge.js';
import { findSdk } from './sdk.js';

export interface BkclLibrary extends Library {
  header: string;
  /** This is absent if the bridge was cached and the host no longer has a compiler. */
  compiler?: string;
}

/** Finds and loads the libraries, without acquiring a card. */
export async function findBkcl(): Promise<BkclLibrary> {
  const sdk = findSdk();
  const libraries = [...sdk.libraries, await bridgeFor(sdk)];
  const fix =
    'Use BKCL and an XPU runtime that belong together; COLLECTIVES_BKCL_PATH chooses them. ' +
    'If a library that they need is missing, add its folder to LD_LIBRARY_PATH';
  return {
    libraries,
    path: sdk.bkcl,
    version: loadVersion('bkcl', libraries, sdk.searched, fix),
    header: sdk.header,
    compiler: findCompiler()?.join(' '),
  };
}

/** Loads the library, and adds a check that tells the doctor's reader how the bridge was built. */
export async function findLibrary(): Promise<Library & { checks: Check[] }> {
  const library = await findBkcl();
  const compiler = library.compiler ? `the compiler is ${library.compiler}` : 'it is cached';
  const bridge = passed('bridge', `The bridge is built against ${library.header}; ${compiler}`);
  return { ...library, checks: [bridge] };
}
