// Relays the ranks' output in whole lines, so that the lines of different ranks never mix.
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { CollectiveError, messageOf } from '../../common/errors.js';
import { makeFolder } from '../../common/make-folder.js';

const NEWLINE = 0x0a;
/** A longer line is split, since otherwise a rank could fill the launcher's memory. */
const MAX_LINE_BYTES = 16 << 20;

let printed = Promise.resolve();

/**
 * Writes after all earlier writes to either stream have finished. Both streams may be the same
 * pipe, which takes a long write in parts, and another write could land between those parts.
 */
export function print(stream: Writable, bytes: Buffer | string): Promise<void> {
  const write = () => new Promise<void>((resolve) => stream.write(bytes, () => resolve()));
  return (printed = printed.then(write));
}

/** Prints a message from the launcher itself. */
export function printNotice(message: string): Promise<void> {
  return print(process.stderr, `collectives: ${message}\n`);
}

/** Copies one stream of one rank. Text is never decoded, so any encoding gets through. */
export class LineRelay {
  readonly #ended: Promise<unknown>;
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #draining = false;

  constructor(
    private readonly source: Readable,
    private readonly target: Writable,
    private readonly tag: string,
    private readonly onLines?: (lines: Buffer) => void,
  ) {
    source.on('data', (chunk: Buffer) => this.#take(chunk)).on('error', () => undefined);
    this.#ended = new Promise((resolve) => source.once('close', resolve));
  }

  /**
   * Relays the output that is left after the rank has exited. This does not wait long for the
   * stream to close, because a daemon that the rank started may hold it open for ever.
   */
  async drain(): Promise<void> {
    this.#draining = true;
    this.source.resume();
    // The event loop polls for input between a timer and an immediate, so whatever is in the pipe
    // is read before it is closed, however late the timer fires.
    const timer = setTimeout(() => setImmediate(() => this.source.destroy()), 200);
    await this.#ended;
    clearTimeout(timer);
    this.#breakLine();
  }

  #take(chunk: Buffer): void {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) this.#emit(chunk.subarray(0, end));
    this.#partial.push(chunk.subarray(end));
    this.#partialBytes += chunk.length - end;
    if (this.#partialBytes > MAX_LINE_BYTES) this.#breakLine();
  }

  #breakLine(): void {
    if (this.#partialBytes > 0) this.#emit(Buffer.of(NEWLINE));
  }

  #emit(ending: Buffer): void {
    const lines = Buffer.concat([...this.#partial, ending]);
    this.#partial = [];
    this.#partialBytes = 0;
    this.onLines?.(lines);
    const tagged = this.tag + lines.toString('latin1').replace(/\n(?!$)/g, `\n${this.tag}`);
    // Pausing makes a slow reader slow the rank down, instead of filling the launcher's memory.
    if (!this.#draining) this.source.pause();
    void print(this.target, Buffer.from(tagged, 'latin1')).then(() => this.source.resume());
  }
}

/** One rank's file under --log-dir, which holds its stdout and stderr from every attempt. */
export class RankLog {
  readonly #path: string;
  #broken = false;

  constructor(folder: string, rank: number) {
    this.#path = join(folder, `rank-${rank}.log`);
    try {
      makeFolder(folder);
      writeFileSync(this.#path, '');
    } catch (cause) {
      const message = `--log-dir must be a folder that can be written to: ${messageOf(cause)}`;
      throw new CollectiveError('ERR_INVALID_ARGUMENT', message, { cause });
    }
  }

  append(lines: Buffer): void {
    try {
      if (!this.#broken) appendFileSync(this.#path, lines);
    } catch (error) {
      this.#broken = true;
      void printNotice(`the job goes on without ${this.#path}: ${messageOf(error)}`);
    }
  }
}
