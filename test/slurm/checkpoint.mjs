// A rank that waits for the scheduler's warning, as one that must save a checkpoint does.
import { writeFileSync } from 'node:fs';
import { allreduce, barrier, init } from 'node-collectives';

const alive = setInterval(() => {}, 1000);
const { rank } = await init();
// Rank 1 does not listen, and must not open a debugger port instead.
const warned = rank !== 1 && new Promise((resolve) => process.on('SIGUSR1', resolve));
await barrier();
writeFileSync('ready', '');
console.log(`${await allreduce((await warned) ? 1 : 0)} ranks were warned`);
clearInterval(alive);
