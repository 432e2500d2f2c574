// Preloaded into ranks, this makes the last one flip a bit in every result of one kind.
// CORRUPT is some methods and an array's class, as in "allreduce,scan Int16Array". With a third word,
// "input", it flips one in the input of each call that has no result instead.
const spyOn = require('./spy.cjs');

const [methods, kind, target] = process.env.CORRUPT.split(' ');

const corrupting =
  (original, { rank, size }) =>
  async (data, options) => {
    const result = await original(data, options);
    const array = target !== 'input' ? (result?.data ?? result) : result ? undefined : data;
    const isChosen = array?.constructor.name === kind && (options?.op ?? 'max') === 'max';
    if (isChosen && rank === size - 1) {
      new Uint8Array(array.buffer)[array.byteOffset + array.byteLength - 1] ^= 1;
    }
    return result;
  };

for (const method of methods.split(',')) spyOn(method, corrupting);
