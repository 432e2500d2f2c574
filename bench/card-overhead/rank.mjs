// The calls of direct.cc, made through the package. It reads and answers the same lines.
import assert from 'node:assert/strict';
import { createConnection } from 'node:net';
import { createInterface } from 'node:readline';
import { init } from 'node-collectives';
import { report } from '../../test/sim/probe.cjs';

function vendorCalls() {
  const { bkcl_all_reduce, hcclAllReduce } = report().calls;
  return bkcl_all_reduce ?? hcclAllReduce ?? 0;
}

const communicator = await init({ check: false });
const data = communicator.device.alloc('float32', 1);
const driver = createConnection(process.argv[2]);
driver.write(`${communicator.rank}\n`);

for await (const line of createInterface({ input: driver })) {
  const [inFlight, batches] = line.split(' ').map(Number);
  // An untimed call makes the ranks start together.
  await communicator.allreduce(data);
  const before = vendorCalls();
  const start = performance.now();
  for (let batch = 0; batch < batches; batch++) {
    let last;
    // Calls settle in order, so waiting for the last one waits for them all.
    for (let call = 0; call < inFlight; call++) last = communicator.allreduce(data);
    await last;
  }
  const microseconds = (performance.now() - start) * 1000;
  assert.equal(vendorCalls() - before, batches * inFlight, 'each call must reach the library');
  driver.write(`${microseconds / batches / inFlight}\n`);
}
await communicator.close();
