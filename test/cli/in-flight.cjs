// Preloaded into ranks, this makes rank 0 print how many allreduces were queued before each wait.
// With SPOIL_POSITION, it also flips a bit in the result of the call at that position, from 1.
const spyOn = require('./spy.cjs');

const runs = [];
let pending = 0;

if (process.env.RANK === '0') {
  process.on('exit', () => console.error(runs.join(' ')));
  spyOn('allreduce', (allreduce) => async (data, options) => {
    if (pending++ === 0) runs.push(0);
    const position = ++runs[runs.length - 1];
    const result = await allreduce(data, options);
    if (position === Number(process.env.SPOIL_POSITION)) {
      new Uint8Array(result.buffer)[result.byteOffset] ^= 1;
    }
    pending--;
    return result;
  });
}
