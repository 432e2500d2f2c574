// Devices and the arrays in their memory: the public interfaces, and the classes behind them.
import { Batch } from './batch.js';
import {
  classNameOf,
  hostDTypeOf,
  hostLengthOf,
  orOutOfMemory,
  requireFixedSize,
  type HalfArray,
  type TypedArray,
} from './host-arrays.js';
import { completionOf, resultOf } from '../addon/completions.js';
import {
  addon,
  type Completion,
  type Operand,
  type DeviceView,
  type DeviceHandle,
  type CommunicatorHandle,
} from '../addon/index.js';
import { DISPOSE } from '../common/dispose.js';
import {
  dtypeCode,
  DTYPES,
  isHalf,
  sizeOf,
  storageOf,
  type DType,
  type Storage,
} from '../common/dtypes.js';
import { CollectiveError, integerIn, invalidArgument, oneOf } from '../common/errors.js';
import { DEFAULT_TIMEOUT } from '../common/options.js';

/** The device for a rank's card. All of a thread's communicators on that card share it. */
export interface Device {
  /** The card's number, as the vendor's smi tool shows it. */
  readonly index: number;
  /** The card's model. */
  readonly name: string;
  /** Allocates an array on the card, with unspecified contents. It never waits for a collective. */
  alloc<D extends DType>(dtype: D, length: number): DeviceArray<D>;
  /**
   * Makes an array over card memory that a framework owns. The bounds are not checked, and the
   * caller must synchronise its own streams before each call.
   */
  wrap<D extends DType>(pointer: bigint, dtype: D, length: number): DeviceArray<D>;
}

/** A host array that holds `D`, over any kind of buffer. */
export type HostArrayOf<D extends DType> = {
  // This is a lookup, not a conditional type. With a condition on `D`, a DeviceArray<'int8'> would
  // not be assignable to DeviceArray.
  [Each in DType]:
    | Extract<TypedArray, { [Symbol.toStringTag]: Storage[Each][typeof Symbol.toStringTag] }>
    | (Each extends 'float16' ? HalfArray : never);
}[D];

/** An array in a card's memory. */
export interface DeviceArray<D extends DType = DType> {
  /** The type of its elements. */
  readonly dtype: D;
  /** How many elements it has. */
  readonly length: number;
  /** Its address on the card. */
  readonly pointer: bigint;
  /** A view of the same memory, from `begin` up to `end`. Negative indices count from the end. */
  subarray(begin?: number, end?: number): DeviceArray<D>;
  /**
   * Copies in an array of the same length, from the host or from the same card, after every earlier
   * call on this memory.
   */
  write(array: HostArrayOf<D> | DeviceArray<D>): Promise<void>;
  /** Copies to a new host array, after every earlier call on this memory. */
  read(): Promise<Storage[D]>;
  /** Copies to `out`, after every earlier call on this memory. */
  read<Out extends HostArrayOf<D>>(out: Out): Promise<Out>;
  /**
   * Frees the memory once every earlier call on it has settled, after which none of its views can
   * be used. Calling it twice is harmless. It is also optional, since an array is freed when it is
   * garbage-collected.
   */
  free(): void;
  /** The same as `free`. */
  [Symbol.dispose](): void;
}

/** The devices that this thread has opened, by vendor and index, with the most recent last. */
const openDevices = new Map<string, Map<number, OpenDevice>>();

export class OpenDevice implements Device {
  /** The timeouts of this thread's open communicators on the card. */
  readonly #timeouts: number[] = [];
  #copyTimeout = Infinity;
  private constructor(
    readonly index: number,
    readonly name: string,
    readonly handle: DeviceHandle,
  ) {}

  /**
   * Returns the device of a communicator that has just opened, if it has one. Communicators on one
   * card get the same object for as long as the card stays held.
   */
  static of(
    communicator: CommunicatorHandle,
    vendor: string,
    index: number,
    name?: string,
  ): OpenDevice | undefined {
    const opened = addon().deviceOf(communicator);
    if (!opened) return undefined;
    const known = openDevices.get(vendor) ?? new Map<number, OpenDevice>();
    const earlier = known.get(index);
    const device = earlier?.isHeld
      ? earlier
      : new OpenDevice(index, name ?? opened.name, opened.handle);
    known.delete(index);
    openDevices.set(vendor, known.set(index, device));
    return device;
  }

  /** The index of the most recently opened card that this thread still holds. */
  static indexHeld(vendor: string): number | undefined {
    return [...(openDevices.get(vendor)?.values() ?? [])].findLast((device) => device.isHeld)
      ?.index;
  }

  /**
   * Like `indexHeld`, but falls back on the last card that this thread used and released. A rank
   * must return to that card for two reasons. A Gaudi process can never change cards. And after a
   * failure, some surviving ranks still hold their cards, so the others must not move onto those.
   */
  static indexUsed(vendor: string): number | undefined {
    return OpenDevice.indexHeld(vendor) ?? [...(openDevices.get(vendor)?.keys() ?? [])].at(-1);
  }

  /** A copy belongs to no communicator, so it gets the longest timeout of those that are open. */
  get copyTimeout(): number {
    return this.#copyTimeout;
  }

  addTimeout(timeout: number): void {
    this.#timeouts.push(timeout);
    this.#copyTimeout = Math.max(...this.#timeouts);
  }

  removeTimeout(timeout: number): void {
    this.#timeouts.splice(this.#timeouts.indexOf(timeout), 1);
    this.#copyTimeout = this.#timeouts.length > 0 ? Math.max(...this.#timeouts) : DEFAULT_TIMEOUT;
  }

  private get isHeld(): boolean {
    return addon().isHeld(this.handle);
  }

  alloc<D extends DType>(dtype: D, length: number): DeviceArray<D> {
    const view = addon().allocateOnDevice(this.handle, bytesOf(dtype, length));
    return new DeviceArrayImpl(this, view, dtype, length);
  }

  wrap<D extends DType>(pointer: bigint, dtype: D, length: number): DeviceArray<D> {
    const bytes = bytesOf(dtype, length);
    const fits = typeof pointer === 'bigint' && pointer > 0n && pointer + BigInt(bytes) < 2n ** 64n;
    if (!fits || pointer % BigInt(sizeOf(dtype)) !== 0n) {
      throw invalidArgument('pointer', `a card address, as a bigint aligned for ${dtype}`, pointer);
    }
    const view = addon().wrapOnDevice(this.handle, pointer, bytes);
    return new DeviceArrayImpl(this, view, dtype, length);
  }
}

/** Checks a dtype and a length that a program gave, and returns the array's size in bytes. */
export function bytesOf(dtype: unknown, length: unknown): number {
  const size = sizeOf(oneOf('dtype', dtype, DTYPES));
  return size * integerIn('length', length, 0, 2 ** 50);
}

export class DeviceArrayImpl<D extends DType = DType> implements DeviceArray<D> {
  readonly #device: OpenDevice;
  readonly #view: DeviceView;
  readonly #dtype: D;
  readonly #length: number;
  // This is the method that is defined under DISPOSE below.
  declare [Symbol.dispose]: () => void;

  constructor(device: OpenDevice, view: DeviceView, dtype: D, length: number) {
    this.#device = device;
    this.#view = view;
    this.#dtype = dtype;
    this.#length = length;
  }

  static is(value: unknown): value is DeviceArrayImpl {
    return typeof value === 'object' && value !== null && #view in value;
  }

  static deviceOf(array: DeviceArrayImpl): OpenDevice {
    return array.#device;
  }

  static viewOf(array: DeviceArrayImpl): DeviceView {
    return array.#view;
  }

  // A program can override the public properties, so calls use these two.
  static dtypeOf(array: DeviceArrayImpl): DType {
    return array.#dtype;
  }

  static lengthOf(array: DeviceArrayImpl): number {
    return array.#length;
  }

  get dtype(): D {
    return this.#dtype;
  }

  get length(): number {
    return this.#length;
  }

  get pointer(): bigint {
    return addon().addressOf(this.#view);
  }

  subarray(begin = 0, end = this.#length): DeviceArray<D> {
    const [first, last] = [begin, end].map((value, which) => {
      const index = integerIn(which === 0 ? 'begin' : 'end', value, -this.#length, this.#length);
      return index < 0 ? index + this.#length : index;
    }) as [number, number];
    const length = integerIn('end', last, first, this.#length) - first;
    const size = sizeOf(this.#dtype);
    const view = addon().subview(this.#view, first * size, length * size);
    return new DeviceArrayImpl(this.#device, view, this.#dtype, length);
  }

  async write(array: unknown): Promise<void> {
    if (!DeviceArrayImpl.is(array)) return void (await this.#copy('array', array, true));
    if (
      array.#device !== this.#device ||
      array.#dtype !== this.#dtype ||
      array.#length !== this.#length
    ) {
      const message = `array must be a ${this.#describe()}, but is a ${array.#describe()}`;
      throw new CollectiveError('ERR_INVALID_ARGUMENT', message);
    }
    const copied = this.#submit(this.#view, array.#view);
    Batch.onCopy(array.#view);
    resultOf(await copied);
  }

  read(): Promise<Storage[D]>;
  read<Out extends HostArrayOf<D>>(out: Out): Promise<Out>;
  async read(out?: unknown): Promise<unknown> {
    const [dtype, length] = [this.#dtype, this.#length];
    if (out === undefined) out = orOutOfMemory(length, () => new (storageOf(dtype))(length));
    return await this.#copy('out', out, false);
  }

  free(): void {
    addon().freeOnDevice(this.#view);
  }

  async #copy(name: string, value: unknown, toDevice: boolean): Promise<TypedArray> {
    const [dtype, length] = [this.#dtype, this.#length];
    const given = hostDTypeOf(value);
    if (given !== dtype && !(given === 'uint16' && isHalf(dtype))) {
      throw invalidArgument(name, `a ${classNameOf(new (storageOf(dtype))(0))}`, value);
    }
    const array = value as TypedArray;
    if (hostLengthOf(array) !== length)
      throw invalidArgument(`${name}.length`, `${length}`, hostLengthOf(array));
    requireFixedSize(name, array);

    const [to, from] = toDevice ? [this.#view, array] : [array, this.#view];
    resultOf(await this.#submit(to, from));
    return array;
  }

  #submit(to: Operand, from: Operand): Promise<Completion> {
    const { handle, copyTimeout } = this.#device;
    const id = addon().copy(handle, to, from, dtypeCode(this.#dtype), copyTimeout);
    Batch.onCopy(this.#view);
    return completionOf(id);
  }

  #describe(): string {
    return `DeviceArray <${this.#dtype}[${this.#length}] on card ${this.#device.index}>`;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.#describe();
  }

  [DISPOSE](): void {
    this.free();
  }
}
