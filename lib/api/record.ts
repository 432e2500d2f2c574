// Reads a record: a plain object whose values are arrays, scalars, lists of arrays or more records.
import { dtypeOfScalar, isAnyArray, isScalar, readList, type Scalar } from './arguments.js';
import { layoutOf, nameOfPath, stepTo, Token, type RecordLayout } from './record-layout.js';
import { CollectiveError, invalidArgument } from '../common/errors.js';

const MAX_DEPTH = 32;
/** Records that share their inner ones can hold far more values than they take memory. */
const MAX_VALUES = 1_000_000;

type PlainObject = Record<string, unknown>;

/** An object of another realm, such as a vm context, has a prototype of its own. */
export function isRecord(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** A record as it was when its call was made. */
export class RecordSnapshot {
  /** Its arrays, in the order in which they were found. */
  arrays: unknown[] = [];
  readonly #scalars: { holder: PlainObject; key: string }[] = [];
  /** Each key, followed by what its value is. */
  readonly #tokens: (string | number)[] = [];
  /** The records that are being read, from the outermost, and the keys that lead to them. */
  readonly #open: object[] = [];
  readonly #keys: string[] = [];
  /** How many of its values are scalars, lists or records. */
  #others = 0;
  readonly #copy: PlainObject;

  constructor(record: object) {
    this.#copy = this.#read(record);
  }

  /** A call that has had to wait for the join brings the snapshot that it took. */
  static of(data: object): RecordSnapshot {
    return #copy in data ? data : new RecordSnapshot(data);
  }

  /** Puts the arrays in the order that all ranks share, followed by those that hold the scalars. */
  flatten(): { arrays: unknown[]; layout: RecordLayout; result: () => PlainObject } {
    const layout = layoutOf(this.#tokens);
    const arrays = layout.arrays.map((index) => this.arrays[index]);
    const packs = [
      { slots: layout.numbers, Pack: Float64Array },
      { slots: layout.bigints, Pack: BigInt64Array },
    ].flatMap(({ slots, Pack }) => {
      const places = slots.map((index) => this.#scalars[index]!);
      if (places.length === 0) return [];
      const values: { [index: number]: Scalar } = new Pack(places.length);
      places.forEach(({ holder, key }, index) => (values[index] = holder[key] as Scalar));
      arrays.push(values);
      return { places, values };
    });
    const result = () => {
      for (const { places, values } of packs)
        places.forEach(({ holder, key }, index) => (holder[key] = values[index]));
      return this.#copy;
    };
    return { arrays, layout, result };
  }

  /** The copy reads each property once, and later becomes the call's result. */
  #read(record: object): PlainObject {
    const copy: PlainObject = { ...record };
    this.#open.push(record);
    // Taking the values at once is several times faster than looking each one up.
    const [keys, values] = [Object.keys(copy), Object.values(copy)];
    for (let index = 0; index < keys.length; index++) {
      const key = keys[index]!;
      const value = values[index];
      if (isAnyArray(value)) {
        this.#tokens.push(key, Token.array);
        this.arrays.push(value);
      } else {
        this.#others++;
        this.#keys.push(key);
        this.#readOther(copy, key, value);
        this.#keys.pop();
      }
    }
    this.#open.pop();
    if (this.#others + this.arrays.length <= MAX_VALUES) return copy;
    throw refusal(`data has over ${MAX_VALUES} values, which is the limit for a record`);
  }

  #readOther(holder: PlainObject, key: string, value: unknown): void {
    if (isScalar(value)) {
      if (typeof value === 'bigint') dtypeOfScalar(this.#name(), value);
      this.#tokens.push(key, typeof value === 'number' ? Token.number : Token.bigint);
      this.#scalars.push({ holder, key });
    } else if (Array.isArray(value)) {
      const list = readList(value);
      if (isScalar(list[0]))
        throw invalidArgument(
          this.#name(),
          'a TypedArray, such as Float32Array.from(numbers)',
          value,
        );
      holder[key] = list;
      this.#tokens.push(key, list.length);
      for (const array of list) this.arrays.push(array);
    } else if (isRecord(value)) {
      if (this.#open.includes(value))
        throw refusal(`${this.#name()} is a record that contains itself`);
      if (this.#open.length === MAX_DEPTH)
        throw refusal(
          `${this.#name()} is nested too deeply. A record may have ${MAX_DEPTH} levels`,
        );
      this.#tokens.push(key, Token.open);
      holder[key] = this.#read(value);
      this.#tokens.push('', Token.close);
    } else {
      throw noneOfTheForms(this.#name(), value);
    }
  }

  #name(): string {
    return nameOfPath(this.#keys.reduce(stepTo, ''));
  }
}

/** The error for a value that is none of those that a record may hold, or a fused call may take. */
export function noneOfTheForms(name: string, value: unknown): CollectiveError {
  const expected =
    'a TypedArray or a DeviceArray, a number, a bigint, a list of arrays or a plain object';
  const error = invalidArgument(name, expected, value);
  if (Object.prototype.toString.call(value) !== '[object Object]') return error;
  return refusal(`${error.message} of a class. To use its fields, pass { ...object }`);
}

function refusal(message: string): CollectiveError {
  return new CollectiveError('ERR_INVALID_ARGUMENT', message);
}
