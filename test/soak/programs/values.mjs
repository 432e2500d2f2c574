// The contents of a program's arrays.

export const CLASSES = {
  uint8: Uint8Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Fills `array` with whole numbers below 2^7 that have no short period, and returns it. */
export function fillFrom(salt, array) {
  for (let index = 0; index < array.length; index++) {
    const mixed = Math.imul(index + salt, 0x9e3779b1);
    array[index] = Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >>> 25;
  }
  return array;
}

/** Returns the subarray that a view stands for. It works for card arrays too. */
export function subarrayOf(arrays, { array, begin, length }) {
  const whole = arrays.get(array);
  return length === whole.length ? whole : whole.subarray(begin, begin + length);
}
