// Loaded into each thread of a TypeScript rank. `--import tsx` would do the same, but on Node 20 and
// some later releases it skips worker threads. This is an ES module because the CommonJS build of
// tsx's API cannot find its own hooks.
import 'tsx/cjs';
import { register } from 'tsx/esm/api';

register();
