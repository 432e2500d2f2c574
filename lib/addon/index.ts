// The native addon, typed. Its functions are defined in native/binding.
import { DTYPES, OPS, type DType, type Op } from '../common/dtypes.js';
import { CollectiveError, ERROR_CODES } from '../common/errors.js';
import { loadAddon } from './loader.js';
import type { Backend } from '../common/options.js';

declare const kind: unique symbol;
export type Handle = { [kind]: 'communicator' };
export type DeviceHandle = { [kind]: 'device' };
export type CardView = { [kind]: 'card memory' };
export type Entrance = { [kind]: 'entrance' };

export type Operand = ArrayBufferView | CardView;

/** Names an outcome that has yet to come. */
export type Id = number;

export interface Failure {
  code: number;
  message: string;
  ranks: number[];
  status?: number;
}

/** A bare id is a success with no result. */
export type Outcome = Id | { id: Id; failure?: Failure; result?: unknown };

export interface Plan {
  backend: Backend;
  libraries: string[];
  /** As the vendor's library numbers it. */
  card: number;
  rank: number;
  /** For each rank, a number that it shares with the ranks of its host. */
  hosts: number[];
  check: boolean;
  reproducible: boolean;
  timeout: number;
}

export interface Contact {
  host: string | undefined;
  door: string;
  ourTicket: string;
  theirTicket: string;
}

type Maybe<Value> = Value | undefined;

export interface Addon {
  setUp(makeError: (failure: Failure) => Error, notify: () => void, pinsArrays: boolean): void;
  kernels(): { active: string; supported: string[] };

  libraryVersion(backend: Backend, libraries: string[]): string;
  peerOf(fd: number): Maybe<{ pid: number; uid: number }>;
  listen(host?: string): { handle: Entrance; door: string };
  stopListening(entrance: Entrance): void;
  create(plan: Plan): Handle;
  open(handle: Handle, timeout: number, entrance?: Entrance, contacts?: Contact[]): Id;
  shareThroughMpi(library: string, text: string, rank: number, size: number, timeout: number): Id;

  place(handle: Handle): { rank: number; hosts: number[] };
  allocate(handle: Handle, bytes: number): Maybe<ArrayBuffer>;
  abort(handle: Handle, reason: string): void;
  fail(handle: Handle, code: number, message: string, ranks: readonly number[]): void;
  close(handle: Handle): Id;
  sabotage(handle: Handle, how: 'kill' | 'stall' | 'failNext'): void;
  route(
    handle: Handle,
    dtype: number,
    op: number,
  ): 'native' | 'composed' | 'untried' | 'distrusted';
  traffic(handle: Handle): { movedBytes: number; sharedBytes: number };

  call(handle: Handle, word: number, input?: Operand, output?: Operand, name?: string): Maybe<Id>;
  callList(
    handle: Handle,
    word: number,
    dtypes: Uint8Array,
    name: Maybe<string>,
    ...arrays: Operand[] | [Operand[]]
  ): Maybe<Id>;
  callObject(handle: Handle, word: number, bytes?: Uint8Array, name?: string): Id;
  split(handle: Handle, color: Maybe<number>, key: number, name?: string): Id;
  transfer(handle: Handle, word: number, array: Operand, name?: string): void;
  flush(handle: Handle, word: number): Maybe<Id>;
  refuse(handle: Handle, word: number, reason: string): Maybe<Id>;

  deviceOf(handle: Handle): Maybe<{ handle: DeviceHandle; name: string }>;
  isHeld(device: DeviceHandle): boolean;
  allocateOnCard(device: DeviceHandle, bytes: number): CardView;
  wrapOnCard(device: DeviceHandle, pointer: bigint, bytes: number): CardView;
  subview(view: CardView, offset: number, bytes: number): CardView;
  addressOf(view: CardView): bigint;
  freeOnCard(view: CardView): void;
  copy(device: DeviceHandle, to: Operand, from: Operand, dtype: number, timeout: number): Id;

  takeOutcomes(): Outcome[];
  waitFor(id: Id): Maybe<Outcome>;
  takeWarnings(): Maybe<string[]>;
  holdEventLoop(hold: boolean): void;
}

/** As Operation in native/core/types.h. */
export enum Operation {
  allreduce,
  reduce,
  reduceScatter,
  broadcast,
  allgather,
  gather,
  scatter,
  alltoall,
  barrier,
  send,
  recv,
  broadcastObject,
  allgatherObject,
  split,
}

/** The flags of a word. */
export const BLOCKING = 1 << 11;
export const BEHIND_OTHERS = 1 << 12;
export const IN_PLACE = 1 << 13;

/** So that a word stays a small integer. */
export const MOST_RANKS = 2 ** 16;

const FLOAT32 = DTYPES.indexOf('float32');

// A table keyed by name would be slower, once a program has used more than one name.
export function dtypeCode(dtype: DType): number {
  return dtype === 'float32' ? FLOAT32 : DTYPES.indexOf(dtype);
}

export function opCode(op: Op): number {
  return op === 'sum' ? 0 : OPS.indexOf(op);
}

/** Packs a call's small arguments, since each one that crosses by itself costs time. */
export function wordOf(
  operation: Operation,
  op: Op = 'sum',
  dtype: DType = 'uint8',
  root = 0,
): number {
  return operation | (opCode(op) << 4) | (dtypeCode(dtype) << 7) | (root << 14);
}

export function errorOf({ code, message, ranks, status }: Failure): CollectiveError {
  return new CollectiveError(ERROR_CODES[code] ?? 'ERR_BACKEND', message, { ranks, status });
}

let loaded: Addon | undefined;
let onOutcomes = () => {};

export function whenOutcomesWait(listener: () => void): void {
  onOutcomes = listener;
}

/** Loads the addon on first use, or throws `ERR_UNAVAILABLE`. */
export function addon(): Addon {
  if (loaded) return loaded;
  // A copy, since V8 keeps the original as a hash table, which each call would have to search.
  loaded = Object.fromEntries(Object.entries(loadAddon() as object)) as Addon;
  // Pinning passes a C++ object to V8, which only Node is known to lay out as we do.
  const isPlainNode = ['electron', 'bun', 'deno'].every((name) => !(name in process.versions));
  loaded.setUp(errorOf, () => onOutcomes(), isPlainNode);
  return loaded;
}
