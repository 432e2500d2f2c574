// Loaded into each thread of a rank before tsx, this registers the hooks of module-hooks.ts.
import Module, { type LoadFnOutput, type ResolveFnOutput } from 'node:module';
import { pathToFileURL } from 'node:url';
import { loadedAsModule, resolvedAsModule } from './module-hooks.js';

interface Context {
  conditions?: Iterable<string>;
}
type SyncHook<Output> = (
  id: string,
  context: Context,
  next: (id: string, context: Context) => Output,
) => Output;

/** Node 20's types lack this function. */
type RegisterHooks = (hooks: {
  resolve: SyncHook<ResolveFnOutput>;
  load: SyncHook<LoadFnOutput>;
}) => void;

/** This release deprecates `register`. In many earlier ones, `registerHooks` breaks CommonJS. */
const SYNC_HOOKS_FROM = 26;

/** Unlike the asynchronous hooks, these also see `require`, which must go on getting CommonJS. */
const isImport = ({ conditions = [] }: Context) => [...conditions].includes('import');

if (parseInt(process.versions.node) < SYNC_HOOKS_FROM) {
  Module.register(pathToFileURL(require.resolve('./module-hooks.js')).href);
} else {
  (Module as unknown as { registerHooks: RegisterHooks }).registerHooks({
    resolve(specifier, context, next) {
      const resolved = next(specifier, context);
      return isImport(context) ? resolvedAsModule(resolved) : resolved;
    },
    load(url, context, next) {
      const loaded = next(url, context);
      return isImport(context) ? loadedAsModule(url, loaded) : loaded;
    },
  });
}
