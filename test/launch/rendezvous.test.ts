// The rendezvous, between ranks that all live in this process.
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Connection } from '../../dist/bootstrap/rendezvous/connection.js';
import {
  type Rendezvous,
  rendezvous,
  type Endpoint,
} from '../../dist/bootstrap/rendezvous/index.js';
import { abstractPath } from '../../dist/bootstrap/rendezvous/sockets.js';
import { CollectiveError } from '../../dist/common/errors.js';
import { DEADLINE, execute, freePort } from '../support/processes.js';
import { until } from './support.js';

const secret = 'the secret of this test';
const ENDPOINTS = {
  'a Unix socket': async (): Promise<Endpoint> => ({ name: randomUUID(), secret }),
  TCP: async (): Promise<Endpoint> => ({ hosts: ['127.0.0.1'], port: await freePort(), secret }),
};

function joinAs(endpoint: Endpoint, rank: number, size: number, timeout = DEADLINE) {
  const joining = rendezvous({ endpoint, rank, size, timeout, info: () => `I am ${rank}` });
  const settled = joining.catch(() => undefined);
  onTestFinished(() => void settled.then((joined) => joined?.leave()));
  return joining;
}

function joinAll(endpoint: Endpoint, size: number): Promise<Rendezvous<string>[]> {
  return Promise.all(Array.from({ length: size }, (_, rank) => joinAs(endpoint, rank, size)));
}

function rendezvousError(message: string, ranks: number[]) {
  return { code: 'ERR_RENDEZVOUS', message: expect.stringContaining(message), ranks };
}

function addressOf(endpoint: Endpoint) {
  return 'name' in endpoint
    ? { path: abstractPath(endpoint.name) }
    : { host: '127.0.0.1', port: endpoint.port };
}

/** A bare connection to rank 0, once that listens. */
async function rawSocket(endpoint: Endpoint): Promise<Socket> {
  for (;;) {
    const socket = connect(addressOf(endpoint)).on('error', () => undefined);
    onTestFinished(() => void socket.destroy());
    if (await once(socket, 'connect').catch(() => false)) return socket;
    await sleep(5);
  }
}

/** A connection that has proved the secret. */
async function authenticatedConnection(endpoint: Endpoint) {
  const socket = await rawSocket(endpoint);
  const connection = new Connection<{ type: string }, object>(socket);
  expect(await connection.respond(secret)).toBe('authenticated');
  return { socket, connection };
}

async function listen(onConnection?: (socket: Socket) => void): Promise<Endpoint> {
  const server = createServer(onConnection).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return { hosts: ['127.0.0.1'], port: (server.address() as AddressInfo).port, secret };
}

describe.each(Object.entries(ENDPOINTS))('over %s', (_, newEndpoint) => {
  test("every rank gets all peers' info and one key, though rank 0 comes last", async () => {
    const endpoint = await newEndpoint();
    const early = [2, 1].map((rank) => joinAs(endpoint, rank, 3));
    await sleep(50);
    const ranks = await Promise.all([...early, joinAs(endpoint, 0, 3)]);
    const keys = new Set(ranks.map(({ sign }) => sign('text').toString('hex')));
    expect(keys.size).toBe(1);
    for (const { peers } of ranks) expect(peers).toEqual(['I am 0', 'I am 1', 'I am 2']);

    const [again] = await joinAll(endpoint, 3);
    expect(keys).not.toContain(again!.sign('text').toString('hex'));
  });

  test('the ranks that joined are told which did not', async () => {
    const endpoint = await newEndpoint();
    for (const joining of [joinAs(endpoint, 0, 6), joinAs(endpoint, 2, 6, 700)]) {
      await expect(joining).rejects.toMatchObject(
        rendezvousError('ranks 1, 3-5 did not', [1, 3, 4, 5]),
      );
    }
  });

  test('without rank 0, it is rank 0 that is named', async () => {
    const joining = joinAs(await newEndpoint(), 1, 3, 50);
    await expect(joining).rejects.toMatchObject(
      rendezvousError('rank 0 did not join within 50 ms', [0]),
    );
  });

  test('sizes that differ fail both sides', async () => {
    const endpoint = await newEndpoint();
    for (const joining of [joinAs(endpoint, 0, 2), joinAs(endpoint, 1, 3)]) {
      await expect(joining).rejects.toMatchObject(rendezvousError('sizes differ', [1]));
    }
  });

  test('of two with one rank, only the latecomer is refused', async () => {
    const endpoint = await newEndpoint();
    const server = joinAs(endpoint, 0, 3);
    const twins = [joinAs(endpoint, 1, 3), joinAs(endpoint, 1, 3)];
    await expect(Promise.race(twins)).rejects.toMatchObject(rendezvousError('already taken', [1]));
    await expect(joinAs(endpoint, 0, 3)).rejects.toMatchObject(rendezvousError('rank 0', [0]));
    await Promise.all([server, joinAs(endpoint, 2, 3), Promise.any(twins)]);
  });

  test('a rank that is lost while others are awaited is named', async () => {
    const endpoint = await newEndpoint();
    const server = joinAs(endpoint, 0, 3);
    const { socket, connection } = await authenticatedConnection(endpoint);
    connection.send({ type: 'arrive', rank: 2, size: 3 });
    socket.end();
    await expect(server).rejects.toMatchObject(
      rendezvousError('rank 2 was lost while joining', [2]),
    );
  });

  test('garbage, silence, oversized messages and a wrong secret do not disturb it', async () => {
    const endpoint = await newEndpoint();
    const server = joinAs(endpoint, 0, 2);
    const silent = await rawSocket(endpoint);
    const dropped = [silent];
    for (const garbage of ['GET / HTTP/1.1\r\n\r\n', randomBytes(1 << 20)]) {
      const socket = await rawSocket(endpoint);
      socket.write(garbage);
      dropped.push(socket);
    }
    for (const frame of ['\xff\xff\xff\xff', '\0\0\0\x01{', '\0\0\0\x04null']) {
      const { socket, connection } = await authenticatedConnection(endpoint);
      socket.write(frame, 'latin1');
      expect(await connection.receive()).toBeUndefined();
    }
    await expect(joinAs({ ...endpoint, secret: 'another' }, 1, 2)).rejects.toMatchObject(
      rendezvousError('another secret', [1]),
    );

    const [{ peers }] = await Promise.all([server, joinAs(endpoint, 1, 2)]);
    expect(peers).toEqual(['I am 0', 'I am 1']);
    await until(() => dropped.every((socket) => socket.resume().destroyed));
  });

  test('silent connections are limited in number, and keep no rank out', async () => {
    const endpoint = await newEndpoint();
    const server = joinAs(endpoint, 0, 2);
    const silent: Socket[] = [];
    while (silent.length < 200) silent.push((await rawSocket(endpoint)).resume());
    const stillOpen = () => silent.filter((socket) => !socket.destroyed).length;
    await expect.poll(stillOpen, { timeout: DEADLINE }).toBe(2 + 128);
    await Promise.all([server, joinAs(endpoint, 1, 2)]);
  });

  test("a peer's last messages can be read after writes to it have failed", async () => {
    const endpoint = await newEndpoint();
    const server = createServer().listen(addressOf(endpoint));
    onTestFinished(() => void server.close());
    const [[accepted], socket] = await Promise.all([
      once(server, 'connection'),
      rawSocket(endpoint),
    ]);
    const peer = new Connection<{ type: string }, object>(accepted);
    const connection = new Connection<{ type: string }, object>(socket);

    // The first message reaches Node's buffer. The event loop does not turn after the second, so
    // that one is still in the kernel when the writes fail. Over TCP the first write succeeds.
    peer.send({ type: 'first' });
    await once(socket, 'readable');
    peer.send({ type: 'second' });
    peer.close();
    const deadline = Date.now() + DEADLINE;
    while (socket.writable && Date.now() < deadline) connection.send({ type: 'too late' });
    expect(socket.errored).toMatchObject({ syscall: 'write' });

    await new Promise((resolve) => socket.once('close', resolve));
    expect(await connection.receive()).toEqual({ type: 'first' });
    expect(await connection.receive()).toEqual({ type: 'second' });
    expect(await connection.receive()).toBeUndefined();
  });

  test("one rank's failure reaches all, even those that have finished", async () => {
    const ranks = await joinAll(await newEndpoint(), 3);
    const early = ranks.slice(0, 2).map((joined) => joined.finish());
    ranks[2]!.fail(new CollectiveError('ERR_BACKEND', 'no card', { ranks: [2], status: 5 }));
    for (const { failure } of ranks) {
      const first = await Promise.race([...early, failure]);
      expect(first).toMatchObject({
        code: 'ERR_BACKEND',
        message: 'no card',
        ranks: [2],
        status: 5,
      });
    }
  });
});

test('the secret is never sent, and a recorded handshake is of no use', async () => {
  const endpoint = await ENDPOINTS.TCP();
  const server = joinAs(endpoint, 0, 2);
  const upstream = await rawSocket(endpoint);
  const said: Buffer[] = [];
  const heard: Buffer[] = [];
  const relay = await listen((socket) => {
    socket.on('data', (bytes) => said.push(bytes)).pipe(upstream);
    upstream.on('data', (bytes) => heard.push(bytes)).pipe(socket);
  });
  await Promise.all([server, joinAs(relay, 1, 2)]);
  const recording = Buffer.concat([...said, ...heard]).toString('latin1');
  expect(recording).toContain('I am 1');
  expect(recording).not.toContain(secret);

  const next = joinAs(endpoint, 0, 2);
  const replay = await rawSocket(endpoint);
  replay.resume().write(Buffer.concat(said));
  await until(() => replay.destroyed);
  await Promise.all([next, joinAs(endpoint, 1, 2)]);
});

test('a port that another program holds is reported on both sides', async () => {
  const endpoint = await listen((socket) =>
    socket.on('error', () => undefined).end('220 a mail server\r\n'),
  );
  await expect(joinAs(endpoint, 0, 2)).rejects.toMatchObject(
    rendezvousError('COLLECTIVES_PORT', [0]),
  );
  await expect(joinAs(endpoint, 1, 2, 700)).rejects.toMatchObject(
    rendezvousError('another program', [0]),
  );
});

test.runIf(process.getuid?.() === 0)("another user's process is not even greeted", async () => {
  const name = randomUUID();
  const server = joinAs({ name, secret }, 0, 2);
  await rawSocket({ name, secret });
  const greetingFor = async (uid: number) => {
    const script = `process.setuid(${uid});
      const socket = net.connect({ path: ${JSON.stringify(abstractPath(name))} });
      socket.once('data', (bytes) => (console.log(bytes.toString('latin1', 0, 11)), socket.end()));`;
    return execute([process.execPath, '-e', script]);
  };
  expect(await greetingFor(0)).toMatchObject({ status: 0, stdout: 'collectives\n' });
  expect(await greetingFor(65534)).toMatchObject({ status: 0, stdout: '' });
  await Promise.all([server, joinAs({ name, secret }, 1, 2)]);
});
