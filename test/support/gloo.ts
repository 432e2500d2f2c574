import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './processes.js';

/** Whether the build had Gloo's source. CI fails without it. */
export const hasGloo = existsSync(join(ROOT, 'third_party/gloo/sources.txt'));
