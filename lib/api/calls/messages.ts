// sendObject and recvObject. They take no turn in the communicator's order, so they settle in any
// order, and one that is refused concerns no other rank. The addon's ObjectChannel does the matching.
import { checkRank } from '../arguments.js';
import type { ReceivedObject } from '../call-types.js';
import { deserialise, SerialisedValue } from '../clone.js';
import { CallOptions, type CallKind } from '../read-options.js';
import { blockOn, reasonOf, type CommunicatorState } from '../state.js';
import { completionOf, resultOf, completionUnlessIdle } from '../../addon/completions.js';
import type { Completion, CompletionId, ObjectMessage } from '../../addon/index.js';
import { sleep } from '../../addon/timers.js';
import { whenAborted } from '../../common/abort-signal.js';
import { CollectiveError, ERROR_CODES, type ErrorCode } from '../../common/errors.js';

export const SEND_OBJECT: CallKind = {
  name: 'sendObject',
  takes: 'value',
  options: ['to', 'tag', 'timeout', 'signal'],
};

export const RECV_OBJECT: CallKind = {
  name: 'recvObject',
  takes: 'nothing',
  options: ['from', 'tag', 'timeout', 'signal'],
};

const NO_SENDER =
  'recvObject would wait for ever: no message fits, and there is no other rank that could send one';

/** How many of this thread's receives will give up once it is idle. */
let selfWaits = 0;

export async function sendObject(
  state: CommunicatorState,
  value: unknown,
  given: unknown,
): Promise<void> {
  const options = readOptions(state, SEND_OBJECT, given, false);
  const unwatch = whenAborted(options.signal, state.abort);
  state.pendingCalls++;
  try {
    const completion = completionOf(startSend(state, value, options));
    state.pendingSends.add(completion);
    await completion;
    state.pendingSends.delete(completion);
    resultOf(await completion);
  } catch (error) {
    state.rethrow(error);
  } finally {
    state.pendingCalls--;
    unwatch();
  }
}

export function sendObjectSync(state: CommunicatorState, value: unknown, given: unknown): void {
  const options = readOptions(state, SEND_OBJECT, given, true);
  const id = startSend(state, value, options);
  if (options.to === state.rank) stayBusyUntilDelivery();
  try {
    resultOf(blockOn(id));
  } catch (error) {
    state.rethrow(error);
  }
}

export async function recvObject(
  state: CommunicatorState,
  given: unknown,
): Promise<ReceivedObject> {
  const options = readOptions(state, RECV_OBJECT, given, false);
  const { signal, timeout = Infinity } = options;
  if (signal?.aborted) throw receiveAborted(signal.reason);
  const id = startReceive(state, options, timeout);
  const unwatch = whenAborted(signal, (reason) =>
    cancel(state, id, 'ERR_ABORTED', abortMessage(reason)),
  );
  state.pendingCalls++;
  const completion = await (waitsForItself(state, options) && !signal
    ? completionUnlessStuck(state, id)
    : completionOf(id));
  state.pendingCalls--;
  unwatch();
  return receivedIn(completion);
}

export function recvObjectSync(state: CommunicatorState, given: unknown): ReceivedObject {
  const options = readOptions(state, RECV_OBJECT, given, true);
  // If this call blocks the peers too, only an earlier send can still come.
  const { timeout = state.sharesThreadWithPeers ? state.config.settings.timeout : Infinity } =
    options;
  const id = startReceive(state, options, timeout);
  if (waitsForItself(state, options)) cancel(state, id, 'ERR_PEER_LOST', NO_SENDER);
  return receivedIn(blockOn(id));
}

function readOptions(
  state: CommunicatorState,
  kind: CallKind,
  given: unknown,
  blocking: boolean,
): CallOptions {
  const options = CallOptions.read(kind, given);
  if (blocking && options.signal) options.refuseSignal(kind);
  state.requireOpen();
  options.throwIfRefused();
  return options;
}

// Tags go to the addon as JSON, which keeps any string whole in UTF-8.
function startSend(state: CommunicatorState, value: unknown, options: CallOptions): CompletionId {
  const { tag = '', timeout = state.config.settings.timeout } = options;
  const to = checkRank('to', options.to, state.size);
  const bytes = SerialisedValue.bytesOf(value);
  // A getter in the value may have closed the communicator.
  state.requireOpen();
  state.observer?.onMessageCall(SEND_OBJECT.name, to);
  return state.native.transferObject(state.handle, to, JSON.stringify(tag), timeout, bytes);
}

function startReceive(
  state: CommunicatorState,
  { from, tag }: CallOptions,
  timeout: number,
): CompletionId {
  const peer = from === undefined ? undefined : checkRank('from', from, state.size);
  state.observer?.onMessageCall(RECV_OBJECT.name, peer);
  return state.native.transferObject(state.handle, peer, JSON.stringify(tag), timeout);
}

/** Whether nothing but a later send of this very rank could end a receive's wait. */
function waitsForItself(
  state: CommunicatorState,
  { from, timeout = Infinity }: CallOptions,
): boolean {
  return timeout === Infinity && (from === state.rank || state.size === 1);
}

async function completionUnlessStuck(
  state: CommunicatorState,
  id: CompletionId,
): Promise<Completion> {
  selfWaits++;
  stayBusyUntilDelivery();
  const completion = await completionUnlessIdle(id, () =>
    cancel(state, id, 'ERR_PEER_LOST', NO_SENDER),
  );
  selfWaits--;
  return completion;
}

/**
 * A receive may just have settled. Until that is delivered the thread must not look idle, or other
 * receives would give up on sends that are still to come.
 */
function stayBusyUntilDelivery(): void {
  if (selfWaits > 0) void sleep(0);
}

function cancel(
  state: CommunicatorState,
  id: CompletionId,
  code: ErrorCode,
  message: string,
): void {
  if (!state.isClosed)
    state.native.cancelReceive(state.handle, id, ERROR_CODES.indexOf(code), message);
}

export function receiveAborted(reason: unknown): CollectiveError {
  return new CollectiveError('ERR_ABORTED', abortMessage(reason));
}

function abortMessage(reason: unknown): string {
  return `recvObject was aborted by its signal: ${reasonOf(reason)}`;
}

function receivedIn(completion: Completion): ReceivedObject {
  const { bytes, from, tag } = resultOf(completion) as ObjectMessage;
  return { value: deserialise(bytes, from), from, tag: JSON.parse(tag) as string };
}
