// Preloaded into ranks, this makes the last one flip a bit in every result of one kind.
// CORRUPT is a method and an array's class, as in "allreduce Int16Array".
const { connect, createId } = require('node-collectives');

const [method, kind] = process.env.CORRUPT.split(' ');

// The class is not exported, so an instance has to show its prototype.
connect({ id: createId(), rank: 0, size: 1, backend: 'cpu' }).then((sample) => {
  const prototype = Object.getPrototypeOf(sample);
  const original = prototype[method];
  prototype[method] = async function (data, options) {
    const result = await original.call(this, data, options);
    const isChosen = result?.constructor.name === kind && (options?.op ?? 'max') === 'max';
    if (isChosen && this.rank === this.size - 1) {
      new Uint8Array(result.buffer)[result.byteOffset + result.byteLength - 1] ^= 1;
    }
    return result;
  };
  return sample.close();
});
