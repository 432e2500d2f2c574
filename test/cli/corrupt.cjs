// Preloaded into ranks, this makes the last one flip a bit in every result of one kind.
// CORRUPT is a method and an array's class, as in "allreduce Int16Array". With a third word,
// "input", it flips one in the input of each call that has no result instead.
const { connect, createId } = require('node-collectives');

const [method, kind, target] = process.env.CORRUPT.split(' ');

// The class is not exported, so its prototype is taken from an instance.
connect({ id: createId(), rank: 0, size: 1, backend: 'cpu' }).then((sample) => {
  const prototype = Object.getPrototypeOf(sample);
  const original = prototype[method];
  prototype[method] = async function (data, options) {
    const result = await original.call(this, data, options);
    const array = target !== 'input' ? result : result ? undefined : data;
    const isChosen = array?.constructor.name === kind && (options?.op ?? 'max') === 'max';
    if (isChosen && this.rank === this.size - 1) {
      new Uint8Array(array.buffer)[array.byteOffset + array.byteLength - 1] ^= 1;
    }
    return result;
  };
  return sample.close();
});
