// Listens to the AbortSignals that programs pass.
import { invalidArgument } from './errors.js';

/** Test runners replace the class with their own, so this goes by what the value has. */
export function checkSignal(name: string, value: unknown): AbortSignal {
  const { aborted, addEventListener } = Object(value) as Partial<AbortSignal>;
  if (typeof aborted === 'boolean' && typeof addEventListener === 'function')
    return value as AbortSignal;
  throw invalidArgument(name, 'an AbortSignal, such as controller.signal', value);
}

type Listener = (reason: unknown) => void;

/** Node warns of more than ten listeners on a signal, and a program may have far more calls pending. */
const watches = new WeakMap<AbortSignal, { listeners: Set<Listener>; fire: () => void }>();

/** Calls `listener` when the signal fires, or now if it has. Returns a function that stops that. */
export function whenAborted(signal: AbortSignal | undefined, listener: Listener): () => void {
  if (signal?.aborted) listener(signal.reason);
  if (!signal || signal.aborted) return () => undefined;
  const { listeners, fire } = watches.get(signal) ?? newWatch(signal);
  if (listeners.size === 0) signal.addEventListener('abort', fire);
  // The same function may be given twice, and each must be removed by itself.
  const entry: Listener = (reason) => listener(reason);
  listeners.add(entry);
  return () => {
    listeners.delete(entry);
    if (listeners.size === 0) signal.removeEventListener('abort', fire);
  };
}

function newWatch(signal: AbortSignal) {
  const listeners = new Set<Listener>();
  const watch = { listeners, fire: () => listeners.forEach((listener) => listener(signal.reason)) };
  watches.set(signal, watch);
  return watch;
}
