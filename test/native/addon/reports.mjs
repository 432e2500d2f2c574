// Reads what the sanitizers have written, one file for each process.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf } from '../../../scripts/tools.mjs';

// ASan prints this in every process that uses a fiber, even though fiber.cc tells it of each switch.
const FIBER_NOTICE = /^==\d+==WARNING: ASan doesn't fully support makecontext.*\n/m;

const UNNAMED_FRAME = /<null> <null> \(collectives\.node\+(0x\w+)\)/g;

/** GCC's sanitizers read symbols once, which a suppressed report can cause before the addon loads. */
function nameFrames(text, addon) {
  const offsets = [...new Set([...text.matchAll(UNNAMED_FRAME)].map(([, offset]) => offset))];
  if (offsets.length === 0) return text;
  const flags = ['--functions', '--demangle', '--pretty-print', '--exe', addon];
  const names = outputOf('addr2line', [...flags, ...offsets]).split('\n');
  return text.replace(UNNAMED_FRAME, (_, offset) => names[offsets.indexOf(offset)]);
}

/** The text of every report in `folder`, which is empty if there was none. */
export function readReports(folder, addon) {
  const text = readdirSync(folder)
    .map((name) => readFileSync(join(folder, name), 'utf8').replace(FIBER_NOTICE, ''))
    .join('');
  return nameFrames(text, addon);
}
