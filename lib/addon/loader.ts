// Finds and loads the native addon, or says why it cannot and what to do.
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { BUNDLE_FIX } from '../common/bundle.js';
import { CollectiveError, messageOf } from '../common/errors.js';

const PACKAGE = 'node-collectives';
const TOOLS = 'needs Python 3, make and g++ 8 or later';

/** Loads the addon, or throws `ERR_UNAVAILABLE` with what was tried and the fix. */
export function loadAddon(): unknown {
  let root: string | undefined;
  let file: string | undefined;
  try {
    // A bundle that is an ES module has no __dirname.
    root = dirname(dirname(__dirname));
    file = findAddon(root);
    // This bypasses require's cache. Test runners load several copies of our modules into one
    // thread, and each copy needs its own instance of the addon.
    const addon = { exports: {} };
    process.dlopen(addon, file);
    return addon.exports;
  } catch (cause) {
    const message = [
      `${PACKAGE} could not load its native addon on ${process.platform}-${process.arch}. Tried:`,
      ...attempts(root, file, cause).map((attempt) => `  ${attempt}`),
      fix(root),
    ].join('\n');
    throw new CollectiveError('ERR_UNAVAILABLE', message, { cause });
  }
}

function findAddon(root: string): string {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- it has no declarations
  const { resolve } = require('node-gyp-build') as { resolve: (root: string) => string };
  const file = resolve(root);
  // Beside a bundle, the first addon to be found may be the application's own.
  if (!basename(file).startsWith('collectives.')) throw new Error(`${file} is another addon`);
  return file;
}

function attempts(root: string | undefined, file: string | undefined, cause: unknown): string[] {
  const reason = messageOf(cause).split('\n', 1).join();
  if (file !== undefined) return [reason.includes(file) ? reason : `${file}: ${reason}`];
  if (root === undefined) return [`the package's own folder: ${reason}`];
  return [
    join(root, 'build', 'Release'),
    join(root, 'prebuilds', `${process.platform}-${process.arch}`),
    `(${reason})`,
  ];
}

function fix(root: string | undefined): string {
  if (process.platform !== 'linux') {
    return 'It runs on Linux only: use a Linux container, a virtual machine or WSL 2.';
  }
  if (root === undefined || !isOurPackage(root)) return BUNDLE_FIX;
  if (existsSync(join(root, 'tsconfig.json'))) {
    return `Run "npm run build" in ${root} (${TOOLS}).`;
  }
  const musl = usesMusl() ? 'This system uses musl, and the prebuilt binaries need glibc. ' : '';
  return `${musl}Build it from source with "npm run install" in ${root} (${TOOLS}).`;
}

function isOurPackage(root: string): boolean {
  try {
    const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as {
      name?: unknown;
    };
    return manifest.name === PACKAGE;
  } catch {
    return false;
  }
}

function usesMusl(): boolean {
  // node-gyp-build lets a user name the C library in LIBC, so that takes precedence here too.
  if (process.env.LIBC) return process.env.LIBC === 'musl';
  return existsSync('/etc/alpine-release');
}
