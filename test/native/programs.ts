import { join } from 'node:path';
import { outputOf, useFolder } from '../support/commands.js';

/** Gives a function that links a program of this folder with objects of the addon, and runs it. */
export function usePrograms() {
  const folder = useFolder();
  return async (name: string, units: string[], ...flags: string[]) => {
    const program = join(folder, name);
    const objects = units.map((unit) => `build/Release/obj.target/collectives/native/${unit}.o`);
    const compiler = ['g++', '-std=c++17', '-pthread', '-Inative', ...flags];
    await outputOf([...compiler, `test/native/${name}.cc`, ...objects, '-o', program]);
    return outputOf([program]);
  };
}
