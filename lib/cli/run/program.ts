// Builds the command line that runs the user's program as a rank.
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, extname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CollectiveError } from '../../common/errors.js';

export interface Program {
  file: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  sendsExitReport: boolean;
}

const JAVASCRIPT = ['.js', '.mjs', '.cjs'];
const TYPESCRIPT = ['.ts', '.mts', '.cts', '.tsx'];

export async function findProgram([name = '', ...args]: readonly string[]): Promise<Program> {
  const extension = extname(name);
  if (![...JAVASCRIPT, ...TYPESCRIPT].includes(extension)) {
    return { file: findExecutable(name), args, env: {}, sendsExitReport: false };
  }
  const script = resolve(name);
  if (!isFile(script)) throw cannotRun(name, `there is no file ${script}`);
  const flags = ['--require', require.resolve('./preload.js')];
  const env: NodeJS.ProcessEnv = {};
  if (TYPESCRIPT.includes(extension)) {
    const hooks = (await awaitsAtTopLevel(script)) ? ['./as-modules.js', 'tsx'] : ['tsx'];
    flags.push(...hooks.flatMap((hook) => ['--import', pathToFileURL(require.resolve(hook)).href]));
    // tsx would otherwise leave its cache behind in the temporary folder.
    env.TSX_DISABLE_CACHE = '1';
  }
  return { file: process.execPath, args: [...flags, script, ...args], env, sendsExitReport: true };
}

/** Whether the script, or a file of its own that it imports, can only run as an ES module. */
async function awaitsAtTopLevel(script: string): Promise<boolean> {
  const { build, stop } = await import('esbuild');
  try {
    await build({
      entryPoints: [script],
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'cjs',
      write: false,
      logLevel: 'silent',
    });
    return false;
  } catch (failure) {
    // esbuild's errors have no codes, so this goes by their text. The ranks report any other error.
    const { errors = [] } = failure as { errors?: { text: string }[] };
    return errors.some(({ text }) => /top-level await/i.test(text));
  } finally {
    await stop();
  }
}

/** Looks for an executable on PATH, as a shell does, and then in the working folder. */
function findExecutable(name: string): string {
  const folders = name.includes('/') ? [] : (process.env.PATH ?? '').split(delimiter);
  const found = [...folders, '.'].map((folder) => resolve(folder, name)).find(isExecutable);
  if (found) return found;
  if (!isFile(name)) throw cannotRun(name, 'there is no such file or command');
  throw cannotRun(name, 'it is not executable. Use chmod +x, or put its interpreter before it');
}

function isFile(path: string, permission = constants.F_OK): boolean {
  try {
    accessSync(path, permission);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function isExecutable(path: string): boolean {
  return isFile(path, constants.X_OK);
}

function cannotRun(name: string, reason: string): CollectiveError {
  return new CollectiveError('ERR_INVALID_ARGUMENT', `cannot run "${name}": ${reason}`);
}
