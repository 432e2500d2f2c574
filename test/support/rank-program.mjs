// The program of every rank in a test job. It runs the tasks that the test sends, until the test
// disconnects.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { createConnection } from 'node:net';
import { runInThisContext } from 'node:vm';
import { receive, send } from './channel.mjs';

const [socketPath, size, givenRank] = process.argv.slice(2);
const { OMPI_COMM_WORLD_RANK, PMI_RANK, RANK } = process.env;
const require = createRequire(import.meta.url);

const context = {
  rank: Number(givenRank ?? OMPI_COMM_WORLD_RANK ?? PMI_RANK ?? RANK),
  size: Number(size),
  api: require('node-collectives'),
  communicator: undefined,
  state: {},
  assert,
  require,
  sleep: (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds)),
  async failureOf(action) {
    try {
      await (typeof action === 'function' ? action() : action);
    } catch (error) {
      return describe(error);
    }
    throw new Error(`Expected a failure from ${action}`);
  },
};

/**
 * Copies an error's fields to a plain object, since a structured clone of the error would drop
 * those that tests look at.
 */
function describe(error) {
  const { name, code, ranks, status, message = String(error), stack } = error ?? {};
  return { name, code, ranks, status, message, stack };
}

async function perform({ id, source, module, name, argument }) {
  try {
    const task = source ? runInThisContext(`(${source})`) : (await import(module))[name];
    send(socket, { id, result: { value: await task(context, argument) } });
  } catch (error) {
    send(socket, { id, result: { error: describe(error) } });
  }
}

const socket = createConnection(socketPath);
receive(socket, perform);
send(socket, { rank: context.rank, pid: process.pid });
