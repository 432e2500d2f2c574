// A rank that waits for the scheduler's warning, as one that must save a checkpoint does.
import { writeFileSync } from 'node:fs';
import { allreduce, barrier } from 'node-collectives';

const alive = setInterval(() => {}, 1000);
const warned = new Promise((resolve) => process.on('SIGUSR1', resolve));
await barrier();
writeFileSync('ready', '');
await warned;
console.log(`${await allreduce(1)} ranks were warned`);
clearInterval(alive);
