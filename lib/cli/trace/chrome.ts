// The second pass over a job's files, which writes their calls as one trace in Chrome's JSON format.
// A rank is a process, and each of its communicators is a thread.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { describeRanks } from '../../common/errors.js';
import { escapeControls } from '../../common/log.js';
import { type Call, type Label, readRecords, type Visitor } from './records.js';
import type { JobScan, RankScan } from './scan.js';
import type { Summary } from './summary.js';

const FLUSH_CHARACTERS = 2 ** 16;
/** A program may split without end, so the tracks are forgotten when there are this many. */
const MAX_TRACKS = 4096;
/** An eighth of a microsecond is exact in binary and in nanoseconds, so viewers see events nest. */
const TICKS_PER_US = 8;

const json = (value: unknown) => escapeControls(JSON.stringify(value));

export function writeChromeTrace(path: string, scan: JobScan, summary: Summary): void {
  const { job, backend, startedAt, straggler, notes } = summary;
  const file = openSync(path, 'w');
  try {
    const about = json({ job, backend, startedAt, straggler, notes });
    const events = new EventList(file, `{"otherData":${about},"traceEvents":[`, summary.size);
    for (const rank of scan.ranks) readRecords(rank.file, new RankWriter(events, rank, scan));
    events.end('\n]}\n');
  } finally {
    closeSync(file);
  }
}

class EventList {
  #separator = '\n';

  constructor(
    private readonly file: number,
    private text: string,
    private lastId: number,
  ) {}

  /** Ids start above the ranks, since viewers treat a thread with its process's id specially. */
  newId(): number {
    return ++this.lastId;
  }

  add(fields: string): void {
    this.text += `${this.#separator}{${fields}}`;
    this.#separator = ',\n';
    if (this.text.length >= FLUSH_CHARACTERS) this.end('');
  }

  end(text: string): void {
    writeFileSync(this.file, this.text + text);
    this.text = '';
  }
}

interface Track {
  /** The `pid` and `tid` of its events. */
  place: string;
  freeFrom: number;
}

class RankWriter implements Visitor {
  readonly #tracks = new Map<string, Track>();

  constructor(
    private readonly events: EventList,
    private readonly rank: RankScan,
    private readonly job: JobScan,
  ) {
    const { rank: pid, header } = rank.file;
    const remarks = [
      ...(pid === job.straggler ? ['straggler'] : []),
      ...(rank.state === 'complete' ? [] : [rank.state]),
    ];
    const name = `rank ${pid}${remarks.length > 0 ? ` (${remarks.join(', ')})` : ''}`;
    const place = `"pid":${pid},"tid":0`;
    this.#describe('process_name', place, { name });
    this.#describe('process_sort_index', place, { sort_index: pid });
    if (header) this.#describe('process_labels', place, { labels: header.hostname });
  }

  communicator({ id, jobRanks }: { id: string; jobRanks: number[] }): void {
    const members = describeRanks([...jobRanks].sort((a, b) => a - b));
    this.#addTrack(id, `${id} (${members})`);
  }

  label({ communicator, operation, name, call: text, bytes }: Label): (call: Call) => void {
    const track = this.#tracks.get(communicator) ?? this.#addTrack(communicator, communicator);
    const title = json(name === undefined ? operation : `${operation} ${name}`);
    const common = `"call":${json(text)},"bytes":${bytes}`;
    return (call) => {
      const number = call.number > 0 ? `,"number":${call.number}` : '';
      const args = `"args":{${common}${number}${call.failed ? ',"failed":true' : ''}}`;
      this.#addCall(call, track, title, args);
    };
  }

  #addCall(call: Call, track: Track, title: string, args: string): void {
    const { place } = track;
    const start = this.#timeOf(call.start);
    const end = Math.max(start, this.#timeOf(call.start + call.duration));
    if (call.unordered) return this.#addAsync('message', title, place, start, end, args);
    const identity = `"name":${title},${place},${args}`;
    if (call.sharesTimes) {
      return this.events.add(`"ph":"i","s":"t","cat":"call",${identity},"ts":${start}`);
    }
    const queuedAt = this.#timeOf(call.start - call.queued);
    if (queuedAt < start) this.#addAsync('queue', '"queued"', place, queuedAt, start, args);

    // A correction of the clock must not make a call overlap the one before.
    const from = Math.max(start, track.freeFrom);
    const to = (track.freeFrom = Math.max(from, end));
    this.#addSlice('call', identity, from, to);
    const arrival = Math.min(this.#timeOf(call.start + call.waited), to);
    if (arrival <= from) return;
    this.#addSlice('phase', `"name":"waiting for peers",${place}`, from, arrival);
    if (arrival < to) this.#addSlice('phase', `"name":"moving data",${place}`, arrival, to);
  }

  #timeOf(time: number): number {
    return Math.round((this.rank.clock.align(time) - this.job.first) * TICKS_PER_US) / TICKS_PER_US;
  }

  #addSlice(category: string, fields: string, from: number, to: number): void {
    this.events.add(`"ph":"X","cat":"${category}",${fields},"ts":${from},"dur":${to - from}`);
  }

  #addAsync(category: string, name: string, place: string, from: number, to: number, args: string) {
    const fields = `"cat":"${category}","name":${name},${place},"id":"0x${this.events.newId().toString(16)}"`;
    this.events.add(`"ph":"b",${fields},"ts":${from},${args}`);
    this.events.add(`"ph":"e",${fields},"ts":${to}`);
  }

  #addTrack(communicator: string, name: string): Track {
    if (this.#tracks.size === MAX_TRACKS) this.#tracks.clear();
    const place = `"pid":${this.rank.file.rank},"tid":${this.events.newId()}`;
    this.#describe('thread_name', place, { name: `communicator ${name}` });
    const track = { place, freeFrom: 0 };
    this.#tracks.set(communicator, track);
    return track;
  }

  #describe(what: string, place: string, args: object): void {
    this.events.add(`"ph":"M","name":"${what}",${place},"args":${json(args)}`);
  }
}
