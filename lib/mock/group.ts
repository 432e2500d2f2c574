import { Operation } from '../addon/index.js';
import type { Channel, Witness } from '../api/state.js';
import type { DType, Op } from '../common/dtypes.js';
import { CollectiveError, describeRanks } from '../common/errors.js';

/** One call of the program's. */
export interface MockCall {
  /** The rank in the world, also for a call on a communicator from `split`. */
  rank: number;
  /** The method's name, without `Sync`. */
  operation: string;
  /** Of a reduction. */
  op?: Op;
  /** Of `data`; of a list, if its arrays share one. */
  dtype?: DType;
  /** The length of `data`; of a list, of all its arrays. */
  count?: number;
}

/** The ranks of one communicator, which share a thread, and the calls that they have made. */
export class Circle {
  readonly #channels = new Map<Channel, number>();
  readonly #counts = new Map<string, number>();
  /** Collectives at which a Sync call was refused. */
  readonly #stranded = new Set<number>();
  readonly #children = new Map<string, Circle>();

  /** `doomed` holds the world's ranks whose next call is to fail. */
  constructor(
    private readonly calls: MockCall[],
    readonly doomed = new Set<number>(),
  ) {}

  /** The communicators of this circle and of all that were split from it. */
  *channels(): Generator<{ channel: Channel; worldRank: number }> {
    for (const [channel, worldRank] of this.#channels) yield { channel, worldRank };
    for (const child of this.#children.values()) yield* child.channels();
  }

  enrol(channel: Channel, worldRank: number): void {
    const { rank } = channel;
    this.#channels.set(channel, worldRank);
    channel.witness = {
      admit: (operation, peer) => {
        if (channel.blocking) this.#admit(channel, operation, peer);
        if (this.doomed.delete(worldRank)) channel.native.sabotage(channel.handle, 'failNext');
      },
      record: (operation, { op, dtype, count, peer }) => {
        const key = keyOf(rank, operation, peer);
        this.#counts.set(key, this.#count(key) + 1);
        this.calls.push({ rank: worldRank, operation: Operation[operation], op, dtype, count });
      },
      split: (color) => {
        const key = `${this.#count(keyOf(rank, Operation.split))} ${color}`;
        const circle = this.#children.get(key) ?? new Circle(this.calls, this.doomed);
        this.#children.set(key, circle);
        return (child) => circle.enrol(child, worldRank);
      },
    } satisfies Witness;
  }

  #count(key: string): number {
    return this.#counts.get(key) ?? 0;
  }

  #admit(channel: Channel, operation: Operation, peer?: number): void {
    const { rank, size } = channel;
    const made = this.#count(keyOf(rank, operation, peer));
    const opposite = operation === Operation.send ? Operation.recv : Operation.send;
    const others =
      peer === undefined ? [...Array(size).keys()].filter((it) => it !== rank) : [peer];
    const absent = others.filter((other) =>
      peer === undefined
        ? this.#count(keyOf(other, operation)) <= made || this.#stranded.has(made)
        : this.#count(keyOf(other, opposite, rank)) <= made,
    );
    if (absent.length === 0) {
      // Their batches would otherwise wait for a microtask.
      for (const other of this.#channels.keys())
        if (other !== channel && other.isAlive) other.flush();
      return;
    }
    if (peer === undefined) this.#stranded.add(made);
    throw new CollectiveError(
      'ERR_INVALID_ARGUMENT',
      `${Operation[operation]}Sync would wait for ever: ${describeRanks(absent)} of this mock ` +
        'world must call too, on the thread that it blocks. Use the async form, or give each ' +
        'rank a process with: collectives run --backend mock',
    );
  }
}

/** All collectives of a rank share one count. */
function keyOf(rank: number, operation: Operation, peer?: number): string {
  return peer === undefined ? `${rank}` : `${rank} ${operation} ${peer}`;
}
