import {
  classNameOf,
  hostDTypeOf,
  orOutOfMemory,
  requireFixedSize,
  type HalfArray,
  type TypedArray,
} from './host-arrays.js';
import { completionOf, resultOf } from '../addon/completions.js';
import {
  addon,
  type DeviceView,
  type DeviceHandle,
  type CommunicatorHandle,
} from '../addon/index.js';
import {
  dtypeCode,
  DTYPES,
  isHalf,
  sizeOf,
  storageOf,
  type DType,
  type Storage,
} from '../common/dtypes.js';
import { integerIn, invalidArgument, oneOf } from '../common/errors.js';

/** A rank's card. All communicators on that card share it. */
export interface Device {
  /** As the vendor's smi tool numbers the card. */
  readonly index: number;
  /** The card's model. */
  readonly name: string;
  /** An array on the card, with unspecified contents. Never waits behind a collective. */
  alloc<D extends DType>(dtype: D, length: number): DeviceArray<D>;
  /**
   * An array over card memory that a framework owns. The bounds are trusted, and the caller
   * synchronises its own streams before each call.
   */
  wrap<D extends DType>(pointer: bigint, dtype: D, length: number): DeviceArray<D>;
}

/** A host array that holds `D`, over any kind of buffer. */
export type HostArrayOf<D extends DType> = {
  // A lookup: with a condition on `D`, a DeviceArray<'int8'> would not be a DeviceArray.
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
  /** Copies in a host array of the same length, after every earlier call on this memory. */
  write(array: HostArrayOf<D>): Promise<void>;
  /** Copies to a new host array, after every earlier call on this memory. */
  read(): Promise<Storage[D]>;
  /** Copies to `out`, after every earlier call on this memory. */
  read<Out extends HostArrayOf<D>>(out: Out): Promise<Out>;
  /**
   * Gives the memory back once every earlier call on it has settled. That ends all its views.
   * Repeatable, and optional: an array that is collected is freed.
   */
  free(): void;
}

/** The cards that this thread has opened, by vendor and index; the latest last. */
const openDevices = new Map<string, Map<number, OpenDevice>>();

export class OpenDevice implements Device {
  private constructor(
    readonly index: number,
    readonly name: string,
    readonly handle: DeviceHandle,
    /** For copies: that of the communicator that came last. */
    public timeout: number,
  ) {}

  /** The card of a communicator that has just opened, if it has one. */
  static of(
    communicator: CommunicatorHandle,
    vendor: string,
    index: number,
    timeout: number,
  ): OpenDevice | undefined {
    const opened = addon().deviceOf(communicator);
    if (!opened) return undefined;
    const known = openDevices.get(vendor) ?? new Map<number, OpenDevice>();
    const earlier = known.get(index);
    const device = earlier?.isHeld
      ? earlier
      : new OpenDevice(index, opened.name, opened.handle, timeout);
    device.timeout = timeout;
    known.delete(index);
    openDevices.set(vendor, known.set(index, device));
    return device;
  }

  static indexHeld(vendor: string): number | undefined {
    return [...(openDevices.get(vendor)?.values() ?? [])].findLast((device) => device.isHeld)
      ?.index;
  }

  /**
   * Even if it has been released: a Gaudi process can never change cards, and after a failure some
   * survivors still hold theirs, so the others must not move onto those.
   */
  static indexUsed(vendor: string): number | undefined {
    return OpenDevice.indexHeld(vendor) ?? [...(openDevices.get(vendor)?.keys() ?? [])].at(-1);
  }

  private get isHeld(): boolean {
    return addon().isHeld(this.handle);
  }

  alloc<D extends DType>(dtype: D, length: number): DeviceArray<D> {
    const view = addon().allocateOnCard(this.handle, bytesOf(dtype, length));
    return new DeviceArrayImpl(this, view, dtype, length, new Set());
  }

  wrap<D extends DType>(pointer: bigint, dtype: D, length: number): DeviceArray<D> {
    const bytes = bytesOf(dtype, length);
    const fits = typeof pointer === 'bigint' && pointer > 0n && pointer + BigInt(bytes) < 2n ** 64n;
    if (!fits || pointer % BigInt(sizeOf(dtype)) !== 0n) {
      throw invalidArgument('pointer', `a card address, as a bigint aligned for ${dtype}`, pointer);
    }
    const view = addon().wrapOnCard(this.handle, pointer, bytes);
    return new DeviceArrayImpl(this, view, dtype, length, new Set());
  }
}

/** Checks both arguments. */
export function bytesOf(dtype: unknown, length: unknown): number {
  const size = sizeOf(oneOf('dtype', dtype, DTYPES));
  return size * integerIn('length', length, 0, 2 ** 50);
}

export class DeviceArrayImpl<D extends DType = DType> implements DeviceArray<D> {
  readonly #device: OpenDevice;
  readonly #view: DeviceView;
  readonly #dtype: D;
  readonly #length: number;
  readonly #openBatches: Set<() => void>;

  /** `unsent` is shared by views: what flushes each open batch that uses their memory. */
  constructor(
    device: OpenDevice,
    view: DeviceView,
    dtype: D,
    length: number,
    openBatches: Set<() => void>,
  ) {
    this.#device = device;
    this.#view = view;
    this.#dtype = dtype;
    this.#length = length;
    this.#openBatches = openBatches;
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

  static openBatchesOf(array: DeviceArrayImpl): Set<() => void> {
    return array.#openBatches;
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

  subarray(begin = 0, end = this.length): DeviceArray<D> {
    const [first, last] = [begin, end].map((value, which) => {
      const index = integerIn(which === 0 ? 'begin' : 'end', value, -this.length, this.length);
      return index < 0 ? index + this.length : index;
    }) as [number, number];
    const length = integerIn('end', last, first, this.length) - first;
    const size = sizeOf(this.dtype);
    const view = addon().subview(this.#view, first * size, length * size);
    return new DeviceArrayImpl(this.#device, view, this.dtype, length, this.#openBatches);
  }

  async write(array: HostArrayOf<D>): Promise<void> {
    await this.#copy('array', array, true);
  }

  read(): Promise<Storage[D]>;
  read<Out extends HostArrayOf<D>>(out: Out): Promise<Out>;
  async read(out?: unknown): Promise<unknown> {
    const { dtype, length } = this;
    if (out === undefined) out = orOutOfMemory(length, () => new (storageOf(dtype))(length));
    return await this.#copy('out', out, false);
  }

  free(): void {
    addon().freeOnCard(this.#view);
  }

  async #copy(name: string, value: unknown, toDevice: boolean): Promise<TypedArray> {
    const { dtype, length } = this;
    const given = hostDTypeOf(value);
    if (given !== dtype && !(given === 'uint16' && isHalf(dtype))) {
      throw invalidArgument(name, `a ${classNameOf(new (storageOf(dtype))(0))}`, value);
    }
    const array = value as TypedArray;
    if (array.length !== length) throw invalidArgument(`${name}.length`, `${length}`, array.length);
    requireFixedSize(name, array);

    for (const flush of this.#openBatches) flush();
    const [to, from] = toDevice ? [this.#view, array] : [array, this.#view];
    const { handle, timeout } = this.#device;
    resultOf(await completionOf(addon().copy(handle, to, from, dtypeCode(dtype), timeout)));
    return array;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `DeviceArray <${this.dtype}[${this.length}] on card ${this.#device.index}>`;
  }
}
