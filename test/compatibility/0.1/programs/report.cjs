// Joins whatever job started it, and prints what it found there, or the code that joining gave.
const { init } = require('node-collectives');

const warnings = [];
process.on('warning', ({ name }) => warnings.push(name));

async function main() {
  const comm = await init();
  const { rank, size, localRank, localSize, backend, device } = comm;
  const sum = await comm.allreduce(rank + 1);
  await comm.close();
  const job = { rank, size, localRank, localSize, backend, card: device?.index ?? null, sum };
  const given = Object.entries(process.env).filter(([name]) =>
    /RANK$|WORLD_SIZE$|^MASTER_|^FLAGS_|MODULE|^COLLECTIVES_BACKEND$/.test(name),
  );
  return { ...job, args: process.argv.slice(2), env: Object.fromEntries(given), warnings };
}

main()
  .catch(({ code, ranks }) => ({ code, ranks }))
  .then((report) => console.log(JSON.stringify(report)));
