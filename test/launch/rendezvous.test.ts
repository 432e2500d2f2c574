// Tests the rendezvous with ranks that all live in this process.
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Link } from '../../dist/bootstrap/rendezvous/connection.js';
import { type Gathering, meet, type Venue } from '../../dist/bootstrap/rendezvous/index.js';
import { abstractPath } from '../../dist/bootstrap/rendezvous/sockets.js';
import { CollectiveError } from '../../dist/common/errors.js';
import { DEADLINE, execute, freePort } from '../support/processes.js';
import { until } from './support.js';

const secret = 'the secret of this test';
const VENUES = {
  'a Unix socket': async (): Promise<Venue> => ({ name: randomUUID(), secret }),
  TCP: async (): Promise<Venue> => ({ hosts: ['127.0.0.1'], port: await freePort(), secret }),
};

function attend(venue: Venue, rank: number, size: number, timeout = DEADLINE) {
  const joining = meet({ venue, rank, size, timeout, hello: () => `I am ${rank}` });
  const joined = joining.catch(() => undefined);
  onTestFinished(() => void joined.then((gathering) => gathering?.leave()));
  return joining;
}

function gather(venue: Venue, size: number): Promise<Gathering<string>[]> {
  return Promise.all(Array.from({ length: size }, (_, rank) => attend(venue, rank, size)));
}

function refusal(message: string, ranks: number[]) {
  return { code: 'ERR_RENDEZVOUS', message: expect.stringContaining(message), ranks };
}

/** A bare connection to rank 0, once that listens. */
async function call(venue: Venue): Promise<Socket> {
  const address =
    'name' in venue ? { path: abstractPath(venue.name) } : { host: '127.0.0.1', port: venue.port };
  for (;;) {
    const socket = connect(address).on('error', () => undefined);
    onTestFinished(() => void socket.destroy());
    if (await once(socket, 'connect').catch(() => false)) return socket;
    await sleep(5);
  }
}

/** A connection that has proved the secret. */
async function callAsMember(venue: Venue) {
  const socket = await call(venue);
  const link = new Link<{ type: string }, object>(socket);
  expect(await link.respond(secret)).toBe('proved');
  return { socket, link };
}

async function listen(onConnection?: (socket: Socket) => void): Promise<Venue> {
  const server = createServer(onConnection).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return { hosts: ['127.0.0.1'], port: (server.address() as AddressInfo).port, secret };
}

describe.each(Object.entries(VENUES))('over %s', (_, newVenue) => {
  test('everyone gets the roster and one key, though rank 0 comes last', async () => {
    const venue = await newVenue();
    const early = [2, 1].map((rank) => attend(venue, rank, 3));
    await sleep(50);
    const gatherings = await Promise.all([...early, attend(venue, 0, 3)]);
    const keys = new Set(gatherings.map(({ sign }) => sign('text').toString('hex')));
    expect(keys.size).toBe(1);
    for (const { roster } of gatherings) expect(roster).toEqual(['I am 0', 'I am 1', 'I am 2']);

    const [again] = await gather(venue, 3);
    expect(keys).not.toContain(again!.sign('text').toString('hex'));
  });

  test('those who came are told who did not', async () => {
    const venue = await newVenue();
    for (const joining of [attend(venue, 0, 6), attend(venue, 2, 6, 700)]) {
      await expect(joining).rejects.toMatchObject(refusal('ranks 1, 3-5 did not', [1, 3, 4, 5]));
    }
  });

  test('without rank 0, it is rank 0 that is named', async () => {
    const joining = attend(await newVenue(), 1, 3, 50);
    await expect(joining).rejects.toMatchObject(refusal('rank 0 did not join within 50 ms', [0]));
  });

  test('sizes that differ fail both sides', async () => {
    const venue = await newVenue();
    for (const joining of [attend(venue, 0, 2), attend(venue, 1, 3)]) {
      await expect(joining).rejects.toMatchObject(refusal('sizes differ', [1]));
    }
  });

  test('of two with one rank, only the latecomer is refused', async () => {
    const venue = await newVenue();
    const chair = attend(venue, 0, 3);
    const twins = [attend(venue, 1, 3), attend(venue, 1, 3)];
    await expect(Promise.race(twins)).rejects.toMatchObject(refusal('already taken', [1]));
    await expect(attend(venue, 0, 3)).rejects.toMatchObject(refusal('rank 0', [0]));
    await Promise.all([chair, attend(venue, 2, 3), Promise.any(twins)]);
  });

  test('a rank that is lost while others are awaited is named', async () => {
    const venue = await newVenue();
    const chair = attend(venue, 0, 3);
    const { socket, link } = await callAsMember(venue);
    link.send({ type: 'arrive', rank: 2, size: 3 });
    socket.end();
    await expect(chair).rejects.toMatchObject(refusal('rank 2 was lost while joining', [2]));
  });

  test('garbage, silence, oversized messages and a wrong secret do not disturb it', async () => {
    const venue = await newVenue();
    const chair = attend(venue, 0, 2);
    const silent = await call(venue);
    const dropped = [silent];
    for (const garbage of ['GET / HTTP/1.1\r\n\r\n', randomBytes(1 << 20)]) {
      const socket = await call(venue);
      socket.write(garbage);
      dropped.push(socket);
    }
    for (const frame of ['\xff\xff\xff\xff', '\0\0\0\x01{', '\0\0\0\x04null']) {
      const { socket, link } = await callAsMember(venue);
      socket.write(frame, 'latin1');
      expect(await link.receive()).toBeUndefined();
    }
    await expect(attend({ ...venue, secret: 'another' }, 1, 2)).rejects.toMatchObject(
      refusal('another secret', [1]),
    );

    const [{ roster }] = await Promise.all([chair, attend(venue, 1, 2)]);
    expect(roster).toEqual(['I am 0', 'I am 1']);
    await until(() => dropped.every((socket) => socket.resume().destroyed));
  });

  test('silent connections are limited in number, and keep no rank out', async () => {
    const venue = await newVenue();
    const chair = attend(venue, 0, 2);
    const silent: Socket[] = [];
    while (silent.length < 200) silent.push((await call(venue)).resume());
    const stillOpen = () => silent.filter((socket) => !socket.destroyed).length;
    await expect.poll(stillOpen, { timeout: DEADLINE }).toBe(2 + 128);
    await Promise.all([chair, attend(venue, 1, 2)]);
  });

  test("one member's failure reaches all, even those that have finished", async () => {
    const gatherings = await gather(await newVenue(), 3);
    const early = gatherings.slice(0, 2).map((gathering) => gathering.finish());
    gatherings[2]!.fail(new CollectiveError('ERR_BACKEND', 'no card', { ranks: [2], status: 5 }));
    for (const { failure } of gatherings) {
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

test('the secret is never sent, and a recorded proof is of no use', async () => {
  const venue = await VENUES.TCP();
  const chair = attend(venue, 0, 2);
  const upstream = await call(venue);
  const said: Buffer[] = [];
  const heard: Buffer[] = [];
  const relay = await listen((socket) => {
    socket.on('data', (bytes) => said.push(bytes)).pipe(upstream);
    upstream.on('data', (bytes) => heard.push(bytes)).pipe(socket);
  });
  await Promise.all([chair, attend(relay, 1, 2)]);
  const recording = Buffer.concat([...said, ...heard]).toString('latin1');
  expect(recording).toContain('I am 1');
  expect(recording).not.toContain(secret);

  const next = attend(venue, 0, 2);
  const replay = await call(venue);
  replay.resume().write(Buffer.concat(said));
  await until(() => replay.destroyed);
  await Promise.all([next, attend(venue, 1, 2)]);
});

test('a port that another program holds is reported on both sides', async () => {
  const venue = await listen((socket) =>
    socket.on('error', () => undefined).end('220 a mail server\r\n'),
  );
  await expect(attend(venue, 0, 2)).rejects.toMatchObject(refusal('COLLECTIVES_PORT', [0]));
  await expect(attend(venue, 1, 2, 700)).rejects.toMatchObject(refusal('another program', [0]));
});

test.runIf(process.getuid?.() === 0)("another user's process is not even greeted", async () => {
  const name = randomUUID();
  const chair = attend({ name, secret }, 0, 2);
  await call({ name, secret });
  const greetingFor = async (uid: number) => {
    const script = `process.setuid(${uid});
      const socket = net.connect({ path: ${JSON.stringify(abstractPath(name))} });
      socket.once('data', (bytes) => (console.log(bytes.toString('latin1', 0, 11)), socket.end()));`;
    return execute([process.execPath, '-e', script]);
  };
  expect(await greetingFor(0)).toMatchObject({ status: 0, stdout: 'collectives\n' });
  expect(await greetingFor(65534)).toMatchObject({ status: 0, stdout: '' });
  await Promise.all([chair, attend({ name, secret }, 1, 2)]);
});
