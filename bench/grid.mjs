// Races at several sizes, as the columns of a table or the points of a chart.
import { formatSize, parseSize } from '../dist/cli/bench/sizes.js';
import { race } from './race.mjs';

export const sizesOf = (text) => text.split(' ').map(parseSize);

/** Looks up targets that are written as `{ '64K': 2.5 }`. */
export function targetAt(targets = {}, bytes) {
  return Object.entries(targets).find(([size]) => parseSize(size) === bytes)?.[1];
}

export const FORMS = { sync: 'Sync', await: 'awaited' };

export class Grid {
  #columns;

  constructor(columns) {
    this.#columns = columns;
  }

  /** `entriesAt(bytes)` gives an object whose values are entries, lists of them, or undefined. */
  static async race({ sizes, pace }, entriesAt) {
    const columns = [];
    for (const bytes of sizes) {
      const entries = await entriesAt(bytes);
      await race(Object.values(entries).flat(), pace);
      columns.push([entries, bytes]);
    }
    return new Grid(columns);
  }

  get head() {
    return this.#columns.map(([, bytes]) => formatSize(bytes));
  }

  /** `cell(entries, bytes)` for each size. */
  map(cell) {
    return this.#columns.map((column) => cell(...column));
  }

  row(label, cell) {
    return [label, ...this.map(cell)];
  }

  series(name, value) {
    const points = this.map((entries, bytes) => [bytes, value(entries, bytes)]);
    return { name, points: points.filter(([, value]) => value !== undefined) };
  }
}
