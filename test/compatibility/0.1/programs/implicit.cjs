// A CommonJS program that never calls init(), since its first call joins by itself.
const { strictEqual: same, rejects } = require('node:assert');
const collectives = require('node-collectives');
const { createMockWorld } = require('node-collectives/mock');

async function main() {
  const rank = Number(process.env.RANK);
  const sum = await collectives.allreduce(rank + 1);
  same((await import('node-collectives')).CollectiveError, collectives.CollectiveError);
  same((await import('node-collectives/mock')).createMockWorld, createMockWorld);
  same(require('node-collectives/package.json').name, 'node-collectives');

  const comm = await collectives.init();
  same(await collectives.init(), comm);
  await comm.close();
  await rejects(collectives.barrier(), { code: 'ERR_CLOSED' });
  await collectives.init();
  console.log(JSON.stringify({ rank, sum, again: await collectives.allreduce(10 * rank) }));
}

main();
