// The native addon, typed. Its functions are defined in native/binding.
import { loadAddon } from './loader.js';
import { CollectiveError, ERROR_CODES } from '../common/errors.js';
import type { Backend } from '../common/options.js';

declare const kind: unique symbol;
export type CommunicatorHandle = { [kind]: 'communicator' };
export type DeviceHandle = { [kind]: 'device' };
export type DeviceView = { [kind]: 'device view' };
export type ListenerHandle = { [kind]: 'listener' };

export type Operand = ArrayBufferView | DeviceView;

/** Names an outcome that has yet to come. */
export type CompletionId = number;

export interface Failure {
  code: number;
  message: string;
  ranks: number[];
  status?: number;
}

/** A bare id is a success with no result. */
export type Completion = CompletionId | { id: CompletionId; failure?: Failure; result?: unknown };

export interface CommunicatorSpec {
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

export interface PeerAddress {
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
  listen(host?: string): { handle: ListenerHandle; door: string };
  stopListening(listener: ListenerHandle): void;
  create(spec: CommunicatorSpec): CommunicatorHandle;
  open(
    handle: CommunicatorHandle,
    timeout: number,
    listener?: ListenerHandle,
    peers?: PeerAddress[],
  ): CompletionId;
  shareThroughMpi(
    library: string,
    text: string,
    rank: number,
    size: number,
    timeout: number,
  ): CompletionId;

  place(handle: CommunicatorHandle): { rank: number; hosts: number[] };
  allocate(handle: CommunicatorHandle, bytes: number): Maybe<ArrayBuffer>;
  abort(handle: CommunicatorHandle, reason: string): void;
  fail(handle: CommunicatorHandle, code: number, message: string, ranks: readonly number[]): void;
  close(handle: CommunicatorHandle): CompletionId;
  sabotage(handle: CommunicatorHandle, how: 'kill' | 'stall' | 'failNext'): void;
  route(
    handle: CommunicatorHandle,
    dtype: number,
    op: number,
  ): 'native' | 'composed' | 'untried' | 'distrusted';
  traffic(handle: CommunicatorHandle): { movedBytes: number; sharedBytes: number };

  call(
    handle: CommunicatorHandle,
    packed: number,
    input?: Operand,
    output?: Operand,
    name?: string,
  ): Maybe<CompletionId>;
  callList(
    handle: CommunicatorHandle,
    packed: number,
    dtypes: Uint8Array,
    name: Maybe<string>,
    ...arrays: Operand[] | [Operand[]]
  ): Maybe<CompletionId>;
  callObject(
    handle: CommunicatorHandle,
    packed: number,
    bytes?: Uint8Array,
    name?: string,
  ): CompletionId;
  split(handle: CommunicatorHandle, color: Maybe<number>, key: number, name?: string): CompletionId;
  transfer(handle: CommunicatorHandle, packed: number, array: Operand, name?: string): void;
  flush(handle: CommunicatorHandle, packed: number): Maybe<CompletionId>;
  refuse(handle: CommunicatorHandle, packed: number, reason: string): Maybe<CompletionId>;

  deviceOf(handle: CommunicatorHandle): Maybe<{ handle: DeviceHandle; name: string }>;
  isHeld(device: DeviceHandle): boolean;
  allocateOnCard(device: DeviceHandle, bytes: number): DeviceView;
  wrapOnCard(device: DeviceHandle, pointer: bigint, bytes: number): DeviceView;
  subview(view: DeviceView, offset: number, bytes: number): DeviceView;
  addressOf(view: DeviceView): bigint;
  freeOnCard(view: DeviceView): void;
  copy(
    device: DeviceHandle,
    to: Operand,
    from: Operand,
    dtype: number,
    timeout: number,
  ): CompletionId;

  takeOutcomes(): Completion[];
  waitFor(id: CompletionId): Maybe<Completion>;
  takeWarnings(): Maybe<string[]>;
  holdEventLoop(hold: boolean): void;
}

export function errorOf({ code, message, ranks, status }: Failure): CollectiveError {
  return new CollectiveError(ERROR_CODES[code] ?? 'ERR_BACKEND', message, { ranks, status });
}

let loaded: Addon | undefined;
let completionListener = () => {};

export function setCompletionListener(listener: () => void): void {
  completionListener = listener;
}

/** Loads the addon on first use, or throws `ERR_UNAVAILABLE`. */
export function addon(): Addon {
  if (loaded) return loaded;
  // A copy, since V8 keeps the original as a hash table, which each call would have to search.
  loaded = Object.fromEntries(Object.entries(loadAddon() as object)) as Addon;
  // Pinning passes a C++ object to V8, which only Node is known to lay out as we do.
  const isPlainNode = ['electron', 'bun', 'deno'].every((name) => !(name in process.versions));
  loaded.setUp(errorOf, () => completionListener(), isPlainNode);
  return loaded;
}
