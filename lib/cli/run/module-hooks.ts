// Module hooks that make the program's own TypeScript files ES modules, whatever their package.json
// says. `npm init -y` says CommonJS, which has no top-level await. as-modules.ts registers them.
import { readFileSync } from 'node:fs';
import type { LoadFnOutput, LoadHook, ResolveFnOutput, ResolveHook } from 'node:module';

function isOwn(url: string): boolean {
  return /^file:[^?#]*\.tsx?($|[?#])/.test(url) && !url.includes('/node_modules/');
}

export function resolvedAsModule(resolved: ResolveFnOutput): ResolveFnOutput {
  return isOwn(resolved.url) ? { ...resolved, format: 'module' } : resolved;
}

/** Yarn's Plug'n'Play has a `load` hook that ignores the format which `resolve` gave. */
export function loadedAsModule(url: string, loaded: LoadFnOutput): LoadFnOutput {
  if (!isOwn(url)) return loaded;
  return { ...loaded, format: 'module', source: loaded.source ?? readFileSync(new URL(url)) };
}

export const resolve: ResolveHook = async (specifier, context, next) =>
  resolvedAsModule(await next(specifier, context));

export const load: LoadHook = async (url, context, next) =>
  loadedAsModule(url, await next(url, context));
