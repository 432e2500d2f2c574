// The file of `--report`. The launcher and the ranks each append to it as they go, so that it holds
// all that is known whenever any of them crashes, hangs or is killed.
import { constants, fstatSync, openSync, readFileSync, writeSync } from 'node:fs';
import { hostname } from 'node:os';
import { CollectiveError, messageOf } from '../../common/errors.js';
import { withoutSecrets } from './secrets.js';

const { O_APPEND, O_CREAT, O_NONBLOCK, O_TRUNC, O_WRONLY } = constants;
const LINE_BYTES = 100;

export class ReportFile {
  readonly #file: number;
  #isBroken = false;

  constructor(
    private readonly path: string,
    mode: 'replace' | 'append',
  ) {
    try {
      // Without O_NONBLOCK, opening a named pipe would wait for a reader.
      const flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | (mode === 'replace' ? O_TRUNC : 0);
      this.#file = openSync(path, flags);
      if (!fstatSync(this.#file).isFile()) throw new Error(`${path} is not a regular file`);
    } catch (cause) {
      const message = `--report must be a file that can be written: ${messageOf(cause)}`;
      throw new CollectiveError('ERR_INVALID_ARGUMENT', message, { cause });
    }
  }

  /** Appends a section in one write, so that those of different processes do not mix. */
  add(heading: string, lines: readonly string[]): void {
    if (lines.length === 0) return;
    const text = [`## ${hostname()}, ${heading}`, ...lines, '', ''].join('\n');
    this.#attempt(() => writeSync(this.#file, withoutSecrets(text)));
  }

  /** Appends a section of one line, and returns a function that overwrites that line. */
  addLine(heading: string): (text: string) => void {
    const marker = `(process ${process.pid}, at ${process.hrtime.bigint()})`.padEnd(LINE_BYTES);
    this.add(heading, [marker]);
    // A descriptor that appends cannot also write at a position.
    const place = this.#attempt(() => {
      const file = openSync(this.path, 'r+');
      return { file, position: readFileSync(file).lastIndexOf(marker) };
    });
    return (text) => {
      if (!place || place.position < 0) return;
      const line = Buffer.alloc(LINE_BYTES, ' ');
      line.write(text);
      this.#attempt(() => writeSync(place.file, line, 0, LINE_BYTES, place.position));
    };
  }

  /** A full disk must not change the verdict of the test. */
  #attempt<Result>(work: () => Result): Result | undefined {
    try {
      return this.#isBroken ? undefined : work();
    } catch (error) {
      this.#isBroken = true;
      console.error(`collectives: the test goes on without ${this.path}: ${messageOf(error)}`);
      return undefined;
    }
  }
}
