// Reads the records of one trace file in order, holding only a chunk of it at a time.
// docs/trace-format.md defines them.
import { closeSync, openSync, readSync } from 'node:fs';
import type { TraceFile } from './files.js';

export interface Label {
  id: number;
  communicator: string;
  operation: string;
  call: string;
  bytes: number;
  name?: string;
}

/** Times are in microseconds, on the clock of the rank's host. */
export interface Call {
  number: number;
  start: number;
  duration: number;
  queued: number;
  waited: number;
  failed: boolean;
  sharesTimes: boolean;
  unordered: boolean;
}

export interface ClockNote {
  round: number;
  at: number;
  offset: number;
  error: number;
}

export interface CommunicatorNote {
  id: string;
  jobRanks: number[];
}

export interface Visitor {
  /** Returns the function that gets each call with this label. */
  label(label: Label): (call: Call) => void;
  clock?(note: ClockNote): void;
  communicator?(note: CommunicatorNote): void;
}

export interface Ending {
  state: 'complete' | 'cut short' | 'damaged';
  dropped: number;
}

type Note =
  | ({ type: 'label' } & Label)
  | ({ type: 'clock' } & ClockNote)
  | ({ type: 'communicator' } & CommunicatorNote)
  | { type: 'end'; dropped: number };

const CALL = 1;
const NOTE = 2;
const FAILED = 1;
const SHARES_TIMES = 2;
const UNORDERED = 4;
const HEADER_BYTES = 8;
const CALL_BYTES = 40;
const MAX_LABELS = 4096;
const CHUNK_BYTES = 2 ** 20;
/** A length above this is taken for damage, so that it cannot exhaust memory. */
const MAX_NOTE_BYTES = 2 ** 26;

export function readRecords(file: TraceFile, visitor: Visitor): Ending {
  const descriptor = openSync(file.path, 'r');
  try {
    return visitAll(new Cursor(descriptor, file.start, file.end), visitor);
  } finally {
    closeSync(descriptor);
  }
}

function visitAll(cursor: Cursor, visitor: Visitor): Ending {
  const damaged: Ending = { state: 'damaged', dropped: 0 };
  const handlers: ((call: Call) => void)[] = [];
  while (cursor.has(HEADER_BYTES)) {
    const type = cursor.view.getUint8(cursor.at);
    const value = cursor.view.getUint32(cursor.at + 4, true);
    if (type !== CALL && (type !== NOTE || value > MAX_NOTE_BYTES)) return damaged;
    const length = type === CALL ? CALL_BYTES : HEADER_BYTES + value;
    if (!cursor.has(length)) break;
    const { bytes, view, at } = cursor;
    cursor.at += length;

    if (type === CALL) {
      const call = parseCall(view, at);
      const handler = handlers[value];
      if (!call || !handler) return damaged;
      handler(call);
      continue;
    }
    const note = parseNote(bytes.toString('utf8', at + HEADER_BYTES, at + length));
    if (!note) return damaged;
    if (note.type === 'label') handlers[note.id] = visitor.label(note);
    else if (note.type === 'clock') visitor.clock?.(note);
    else if (note.type === 'communicator') visitor.communicator?.(note);
    else if (note.type === 'end') return { state: 'complete', dropped: note.dropped };
  }
  return { state: 'cut short', dropped: 0 };
}

function parseCall(view: DataView, at: number): Call | undefined {
  const flags = view.getUint8(at + 1);
  const start = view.getFloat64(at + 16, true);
  const duration = view.getFloat64(at + 24, true);
  const queued = view.getFloat32(at + 32, true);
  const waited = view.getFloat32(at + 36, true);
  const number = view.getFloat64(at + 8, true);
  if (!Number.isFinite(number + start + duration + queued + waited)) return undefined;
  if (duration < 0 || waited < 0) return undefined;
  return {
    number,
    start,
    duration,
    queued: Math.max(queued, 0),
    // The wait is stored with fewer digits, so it can be rounded to more than the duration.
    waited: Math.min(waited, duration),
    failed: (flags & FAILED) !== 0,
    sharesTimes: (flags & SHARES_TIMES) !== 0,
    unordered: (flags & UNORDERED) !== 0,
  };
}

function parseNote(text: string): Note | undefined {
  try {
    const note = JSON.parse(text) as Note;
    return isValid(note) ? note : undefined;
  } catch {
    return undefined;
  }
}

function isValid(note: Note): boolean {
  const areText = (...values: unknown[]) => values.every((it) => typeof it === 'string');
  const areNumbers = (...values: unknown[]) => values.every(Number.isFinite);
  switch (note.type) {
    case 'label':
      return (
        areText(note.communicator, note.operation, note.call, note.name ?? '') &&
        areNumbers(note.id, note.bytes) &&
        note.id < MAX_LABELS
      );
    case 'clock':
      return areNumbers(note.round, note.at, note.offset, note.error);
    case 'communicator':
      return areText(note.id) && note.jobRanks.every(Number.isInteger);
    case 'end':
      return areNumbers(note.dropped);
    default:
      // A later release may add types of notes.
      return true;
  }
}

class Cursor {
  bytes = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  view = new DataView(this.bytes.buffer);
  at = 0;
  #filled = 0;

  constructor(
    private readonly descriptor: number,
    private position: number,
    private readonly end: number,
  ) {}

  /** Makes `count` bytes available from `at`, unless the file ends before that. */
  has(count: number): boolean {
    if (this.at + count <= this.#filled) return true;
    const rest = this.bytes.subarray(this.at, this.#filled);
    if (count > this.bytes.length) {
      this.bytes = Buffer.allocUnsafeSlow(count);
      this.view = new DataView(this.bytes.buffer);
    }
    this.#filled = rest.copy(this.bytes);
    this.at = 0;
    while (this.#filled < count) {
      const most = Math.min(this.bytes.length - this.#filled, this.end - this.position);
      const read = readSync(this.descriptor, this.bytes, this.#filled, most, this.position);
      if (read === 0) return false;
      this.position += read;
      this.#filled += read;
    }
    return true;
  }
}
