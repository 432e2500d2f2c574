// A top-level call that is made while the job is still joining. Its arguments are read at once, as
// those of any call are, and the call itself starts when there is a communicator.
import { readList } from './arguments.js';
import { SerialisedValue } from './clone.js';
import {
  builtInClass,
  classNameOf,
  hostDTypeOf,
  hostLengthOf,
  isResizable,
  type TypedArray,
} from './host-arrays.js';
import { CallOptions, type CallKind } from './read-options.js';
import { isRecord, RecordSnapshot } from './record.js';
import { addon } from '../addon/index.js';

import { dtypeCode } from '../common/dtypes.js';

export class DeferredCall {
  readonly #data: unknown;
  readonly #options: CallOptions;
  readonly #list: unknown[] | undefined;
  readonly #record: RecordSnapshot | undefined;
  /** Second views of the arrays' memory, for any whose buffer the program transfers meanwhile. */
  readonly #aliases = new Map<unknown, TypedArray>();

  constructor(kind: CallKind, data: unknown, options: unknown) {
    this.#options = CallOptions.read(kind, options === undefined ? {} : options);
    this.#data = data;
    try {
      if (kind.takes === 'value') {
        this.#data = new SerialisedValue(data);
      } else if (Array.isArray(data)) {
        this.#list = readList(data);
      } else if (kind.takes === 'any form' && isRecord(data)) {
        this.#data = this.#record = new RecordSnapshot(data);
      }
      for (const array of [
        this.#data,
        ...(this.#list ?? this.#record?.arrays ?? []),
        this.#options.out,
        this.#options.source,
      ])
        this.#addAlias(array);
    } catch (thrown) {
      this.#options.refuse(thrown);
    }
  }

  get signal(): AbortSignal | undefined {
    return this.#options.signal;
  }

  /** Starts the call before it returns. */
  async start(call: (data: unknown, options: unknown) => Promise<unknown>): Promise<unknown> {
    const options = this.#options;
    const [givenData, givenOut] = [this.#data, options.out];
    const data = this.#list?.map((array) => this.#usable(array)) ?? this.#usable(givenData);
    if (this.#record) this.#record.arrays = this.#record.arrays.map((array) => this.#usable(array));
    options.out = this.#usable(givenOut);
    options.source = this.#usable(options.source);
    const result = await call(data, options);
    if (typeof result !== 'object') return result;
    if (result === data) return givenData;
    return result === options.out ? givenOut : result;
  }

  #addAlias(value: unknown): void {
    const dtype = hostDTypeOf(value);
    const array = value as TypedArray;
    if (dtype === undefined || hostLengthOf(array) === 0 || isResizable(array)) return;
    const buffer = addon().alias(array, dtypeCode(dtype));
    if (buffer) this.#aliases.set(array, new (builtInClass(classNameOf(array)!)!)(buffer));
  }

  #usable(value: unknown): unknown {
    const alias = this.#aliases.get(value);
    return alias && hostLengthOf(value as TypedArray) === 0 ? alias : value;
  }
}
