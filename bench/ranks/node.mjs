// One rank of node-collectives. A request names a task: a timed sample, or one of the probes.
import { createConnection } from 'node:net';
import { createInterface } from 'node:readline';
import { backlog } from './backlog.mjs';
import * as probes from './probes.mjs';
import { runSample } from './sample.mjs';

const { OMPI_COMM_WORLD_RANK, PMI_RANK, RANK } = process.env;
const driver = createConnection(process.argv[2]);
driver.write(`${OMPI_COMM_WORLD_RANK ?? PMI_RANK ?? RANK}\n`);

// Tasks join when they are ready to, since some measure what joining costs.
const join = async () => (await import('node-collectives')).init();
const tasks = { ...probes, backlog, sample: runSample };

for await (const line of createInterface({ input: driver })) {
  const { task = 'sample', ...request } = JSON.parse(line);
  driver.write(`${JSON.stringify(await tasks[task](join, request))}\n`);
}
