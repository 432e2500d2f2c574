// Preloaded into ranks, this makes rank 0 print how many allreduces were queued before each wait.
// With SPOIL_POSITION, it also flips a bit in the result of the call at that position, from 1.
const { connect, createId } = require('node-collectives');

const runs = [];
let pending = 0;

if (process.env.RANK === '0') {
  process.on('exit', () => console.error(runs.join(' ')));
  // The class is not exported, so its prototype is taken from an instance.
  connect({ id: createId(), rank: 0, size: 1, backend: 'cpu' }).then((sample) => {
    const prototype = Object.getPrototypeOf(sample);
    const { allreduce } = prototype;
    prototype.allreduce = async function (data, options) {
      if (pending++ === 0) runs.push(0);
      const position = ++runs[runs.length - 1];
      const result = await allreduce.call(this, data, options);
      if (position === Number(process.env.SPOIL_POSITION)) {
        new Uint8Array(result.buffer)[result.byteOffset] ^= 1;
      }
      pending--;
      return result;
    };
    return sample.close();
  });
}
