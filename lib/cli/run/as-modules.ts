// Loaded into a rank before tsx, this makes the program's own TypeScript files ES modules, whatever
// their package.json says. `npm init -y` says CommonJS, which has no top-level await.
import { register, type ResolveHook } from 'node:module';
import { pathToFileURL } from 'node:url';
import { isMainThread } from 'node:worker_threads';

export const resolve: ResolveHook = async (specifier, context, nextResolve) => {
  const resolved = await nextResolve(specifier, context);
  const { pathname } = new URL(resolved.url);
  const isOwn = /\.tsx?$/.test(pathname) && !pathname.includes('/node_modules/');
  return isOwn ? { ...resolved, format: 'module' } : resolved;
};

// Node loads this file a second time, on its loader thread, to run the hook above.
if (isMainThread) register(pathToFileURL(__filename));
