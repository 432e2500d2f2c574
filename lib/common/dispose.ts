// These symbols arrived in Node 20.4. Earlier versions get the registered ones that Node 20 uses.
export const DISPOSE: symbol = Symbol.dispose ?? Symbol.for('nodejs.dispose');
export const ASYNC_DISPOSE: symbol = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose');
