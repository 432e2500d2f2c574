// Compiles native/backends/ccl/bkcl/bridge.cc against the user's SDK, once for each SDK. The bridge
// is a small shared library between the addon and BKCL. It is built on the user's host because the
// constants in BKCL's header hold only for the release that the header came with.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { link, mkdtemp, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';

import { CollectiveError, messageOf } from '../../common/errors.js';
import { entriesOf, findFile, foldersIn, isFile, unique } from '../libraries.js';
import { cacheFolderFor } from './cache.js';
import type { Sdk } from './sdk.js';

const SOURCE = join(__dirname, '../../../native/backends/ccl/bkcl/bridge.cc');
const COMPILERS = ['g++', 'c++', 'clang++'];
const FLAGS = [
  ...['-std=c++17', '-O1', '-w', '-shared', '-fPIC', '-fvisibility=hidden'],
  // The linker must name each function that the header declares and the libraries lack.
  ...['-Wl,--no-undefined', '-Wl,--allow-shlib-undefined'],
];
const DEADLINE_MS = 120_000;
const QUOTED_LINES = 6;

type Command = [program: string, ...args: string[]];

/** Returns the bridge's path, building it first if need be. Many processes may ask at once. */
export async function bridgeFor(found: Sdk): Promise<string> {
  try {
    // Links are resolved first, so that every path to the same library shares one bridge.
    const sdk = { ...found, libraries: found.libraries.map((library) => realpathSync(library)) };
    const file = `bridge-${fingerprint(sdk)}.so`;
    const bridge = join(cacheFolderFor(file), file);
    if (!isFile(bridge)) await build(sdk, bridge);
    return bridge;
  } catch (cause) {
    if (cause instanceof CollectiveError) throw cause;
    const message = `Could not build the BKCL bridge: ${messageOf(cause)}`;
    throw new CollectiveError('ERR_UNAVAILABLE', message, { cause });
  }
}

/**
 * Returns CXX, which may include a wrapper or flags as in make, or else the first compiler on PATH.
 */
export function findCompiler(): Command | undefined {
  const chosen = process.env.CXX?.trim() ?? '';
  const [name = '', ...args] = isFile(chosen) ? [chosen] : chosen.split(/\s+/);
  if (name.includes('/')) return isFile(name) ? [name, ...args] : undefined;
  const program = findFile(foldersIn('PATH'), name === '' ? COMPILERS : [name]);
  return program === undefined ? undefined : [program, ...args];
}

/**
 * Hashes what the bridge is built from. The compiler is left out, so that an image can keep the
 * bridge and drop the compiler.
 */
function fingerprint({ header, runtimeHeader, libraries }: Sdk): string {
  const headers = unique([SOURCE, header, runtimeHeader].map(dirname))
    .flatMap((folder) => entriesOf(folder, /\.h$/))
    .filter(isFile);
  const texts = [SOURCE, ...headers].map((file) => readFileSync(file, 'latin1'));
  // The libraries can be too large to read at every start, so their size and time stand for them.
  const stamps = libraries.map((file) => {
    const { size, mtimeMs } = statSync(file);
    return [file, size, mtimeMs];
  });
  const inputs = JSON.stringify([process.arch, FLAGS, texts, stamps]);
  return createHash('sha256').update(inputs).digest('hex').slice(0, 32);
}

/**
 * Each process builds its own copy and the first to finish is kept, so no lock can be left stale.
 */
async function build(sdk: Sdk, bridge: string): Promise<void> {
  const compiler = findCompiler();
  if (compiler === undefined) throw noCompiler(sdk);
  const scratch = await mkdtemp(join(dirname(bridge), 'building-'));
  try {
    const output = join(scratch, 'bridge.so');
    await compile(compiler, sdk, output);
    await publish(output, bridge);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** If the header declares functions that the library lacks, builds a second time without them. */
async function compile(compiler: Command, sdk: Sdk, output: string): Promise<void> {
  const includes = includeFolders(sdk).flatMap((folder) => ['-I', folder]);
  const command: Command = [...compiler, ...FLAGS, ...includes, '-o', output, SOURCE];
  const attempt = (lacking: string[]) =>
    errorOutputOf(
      [...command, ...lacking.map((name) => `-DLACKS_${name}`), ...sdk.libraries],
      dirname(output),
    );

  let errorOutput = await attempt([]);
  const lacking = undefinedFunctions(errorOutput);
  if (lacking.length > 0) errorOutput = await attempt(lacking);
  if (errorOutput !== undefined) throw buildFailure(compiler, sdk, errorOutput);
}

function includeFolders({ header, runtimeHeader }: Sdk): string[] {
  const runtime = join(runtimeHeader, '../..');
  // The last folder is where Paddle's wheel keeps the runtime's imitations of CUDA's headers.
  return unique([dirname(header), runtime, join(runtime, 'xre')]);
}

/** Runs a command. Resolves to its error output if it failed, and to undefined if it succeeded. */
function errorOutputOf([program, ...args]: Command, scratch: string): Promise<string | undefined> {
  const env = { ...process.env, LC_ALL: 'C', TMPDIR: scratch };
  return new Promise((resolve) => {
    const options = { env, timeout: DEADLINE_MS, killSignal: 'SIGKILL' as const };
    execFile(program, args, options, (error, _stdout, stderr) => {
      if (error === null) resolve(undefined);
      else
        resolve(stderr.trim() || `It said nothing, and ended with ${error.signal ?? error.code}`);
    });
  });
}

function undefinedFunctions(errorOutput = ''): string[] {
  const mentions = errorOutput.matchAll(
    /undefined (?:reference to|symbol:) \W?((?:bkcl|xpu)_\w+)/g,
  );
  return unique([...mentions].flatMap(([, name]) => name ?? []));
}

async function publish(output: string, bridge: string): Promise<void> {
  const file = await open(output);
  await file.sync().finally(() => file.close());
  // Unlike a rename, a hard link never replaces a file that another rank has mapped, which on NFS
  // would crash that rank. The rename is for file systems that have no hard links.
  await link(output, bridge).catch(async () => {
    if (!isFile(bridge)) await rename(output, bridge);
  });
}

function noCompiler({ header }: Sdk): CollectiveError {
  const chosen = process.env.CXX?.trim();
  return new CollectiveError(
    'ERR_UNAVAILABLE',
    `Could not find a C++ compiler, which is needed once to build a bridge from ${header}. ` +
      (chosen ? `Tried CXX, which is "${chosen}". ` : `Tried ${COMPILERS.join(', ')} on PATH. `) +
      'Install g++ 8 or later, or set CXX to it',
  );
}

function buildFailure(compiler: Command, sdk: Sdk, errorOutput: string): CollectiveError {
  const fix =
    'It needs g++ 8 or later, and headers and libraries of one release that is recent enough to ' +
    'have bkcl_send. CXX chooses the compiler, and COLLECTIVES_BKCL_PATH the SDK';
  const lacking = undefinedFunctions(errorOutput);
  const lines = errorOutput.split('\n');
  const errors = lines.filter((line) => /\berror\b|\bld[.\w]*: /.test(line));
  const reasons =
    lacking.length > 0
      ? [`The headers declare ${lacking.join(', ')}, which the libraries lack`]
      : (errors.length > 0 ? errors : lines).slice(0, QUOTED_LINES);
  return new CollectiveError(
    'ERR_UNAVAILABLE',
    [
      `${compiler.join(' ')} could not build the BKCL bridge from ${sdk.header} and ` +
        `${sdk.libraries.join(', ')}:`,
      ...reasons.map((line) => `  ${line}`),
      fix,
    ].join('\n'),
  );
}
