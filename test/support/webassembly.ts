import type { Context } from './job.js';

/** A task that reads past a WebAssembly memory. V8 catches that through SIGSEGV. */
export async function readOutOfBounds({ failureOf }: Context): Promise<string> {
  // (module (memory 1) (func (export "f") (drop (i32.load (i32.const -1)))))
  const hex =
    '0061736d01000000010401600000030201000503010001070501016600000a0a010800417f2802001a0b';
  const { instance } = await Reflect.get(globalThis, 'WebAssembly').instantiate(
    Buffer.from(hex, 'hex'),
  );
  return (await failureOf(instance.exports.f)).name;
}
