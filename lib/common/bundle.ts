// In a bundle that is an ES module, esbuild's stand-in for `require` throws even for Node's own
// modules, unless there is a global `require` to call. The entry points import this file first, and
// it lends them one while they load. The first call then fails with the fix, as in any bundle.

export const BUNDLE_FIX =
  'Its code has been moved out of its package, most likely by a bundler. ' +
  'Mark node-collectives as external (for esbuild, --external:node-collectives) and install it beside the bundle.';

let isLent = false;

/** An entry point calls this before its other imports. */
export function lendRequire(): void {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- this is what is tested
    require('node:util');
  } catch (cause) {
    // Node has this function from 20.16 on.
    const value = (process as { getBuiltinModule?: unknown }).getBuiltinModule;
    if (!value) throw new Error(`node-collectives cannot be loaded. ${BUNDLE_FIX}`, { cause });
    isLent = Reflect.defineProperty(globalThis, 'require', { value, configurable: true });
  }
}

/** An entry point calls this after its imports, so that the application sees no new global. */
export function takeBackRequire(): void {
  if (isLent) Reflect.deleteProperty(globalThis, 'require');
  isLent = false;
}
