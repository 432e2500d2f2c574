// The lint check on the direction of imports.
import { expect, test } from 'vitest';
import { layerViolations } from '../../scripts/layers.mjs';

test.each([
  ['lib/api/a.ts', "import { b } from '../bootstrap/b.js';", 'imports lib/bootstrap/b.js'],
  ['lib/api/calls/a.ts', "import type { B } from '../../mock/b.js';", 'imports lib/mock/b.js'],
  ['lib/common/a.ts', "export * from '../addon/b.js';", 'imports lib/addon/b.js'],
  ['lib/vendors/a.ts', "const b = await import('../cli/b.js');", 'imports lib/cli/b.js'],
  ['lib/bootstrap/a.ts', "import { init } from '../index.js';", 'imports lib/index.js'],
  ['lib/default.ts', "import '../test/b.js';", 'imports test/b.js'],
  ['lib/misc/a.ts', '', 'is in no layer'],
  ['native/runtime/a.cc', '#include "comm/b.h"', 'imports native/comm/b.h'],
  ['native/util/a.h', '#include "../core/b.h"', 'imports native/core/b.h'],
  ['native/backends/cpu/a.cc', '#include <napi.h>', 'includes Node-API'],
])('%s may not have: %s', (file, text, message) => {
  expect(layerViolations(file, text)).toEqual([expect.stringContaining(message)]);
});

test.each([
  ['lib/cli/run/a.ts', "import '../../index.js'; import './b.js'; import 'node:fs';"],
  ['lib/api/a.ts', "// import '../cli/b.js';\nimport '../common/b.js';"],
  ['native/binding/a.cc', '#include <napi.h>\n#include "comm/b.h"\n#include "binding/c.h"'],
])('%s may import from its own layer and lower ones', (file, text) => {
  expect(layerViolations(file, text)).toEqual([]);
});
