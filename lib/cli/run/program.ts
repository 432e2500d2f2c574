// Builds the command line that runs the user's program as a rank.
import { accessSync, constants, statSync } from 'node:fs';
import Module from 'node:module';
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

export async function findProgram(
  [name = '', ...args]: readonly string[],
  nodeOptions: readonly string[] = [],
): Promise<Program> {
  const extension = extname(name);
  if (![...JAVASCRIPT, ...TYPESCRIPT].includes(extension)) {
    const env = nodeOptions.length > 0 ? { NODE_OPTIONS: withInherited(nodeOptions) } : {};
    return { file: findExecutable(name), args, env, sendsExitReport: false };
  }
  const script = resolve(name);
  if (!isFile(script)) throw cannotRun(name, `there is no file ${script}`);
  const flags = ['--require', require.resolve('./preload.js')];
  const env: NodeJS.ProcessEnv = {};
  if (TYPESCRIPT.includes(extension)) {
    if (!('register' in Module || 'registerHooks' in Module)) {
      const reason = `TypeScript needs Node 20.6 or later, and this is ${process.version}. Upgrade Node, or compile the program to JavaScript`;
      throw cannotRun(name, reason);
    }
    const hooks = (await awaitsAtTopLevel(script)) ? ['./as-modules.js'] : [];
    hooks.push('./register-tsx.mjs');
    flags.push(...hooks.flatMap((hook) => ['--import', pathToFileURL(require.resolve(hook)).href]));
    // tsx would otherwise leave its cache behind in the temporary folder.
    env.TSX_DISABLE_CACHE = '1';
  }
  // Without the dashes, a last flag that lacks its value would take the script for it.
  flags.push(...nodeOptions, '--');
  return { file: process.execPath, args: [...flags, script, ...args], env, sendsExitReport: true };
}

/** The value of NODE_OPTIONS that adds these words. Node knows only double quotes there. */
function withInherited(words: readonly string[]): string {
  const quote = (word: string) =>
    /[ "]/.test(word) ? `"${word.replace(/["\\]/g, '\\$&')}"` : word;
  return [process.env.NODE_OPTIONS, ...words.map(quote)].filter(Boolean).join(' ');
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
  const found = name.includes('/') ? undefined : onPath(name);
  if (found) return found;
  if (isExecutable(name)) return resolve(name);
  if (!isFile(name)) throw cannotRun(name, 'there is no such file or command');
  throw cannotRun(name, 'it is not executable. Use chmod +x, or put its interpreter before it');
}

export function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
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
