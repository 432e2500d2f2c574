// A claim tells the other processes of this user and host that something is in use. It is an
// abstract Unix socket, so it ends with its process and leaves nothing behind.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { abstractPath, credentialsOf, HAS_ABSTRACT_NAMES } from './rendezvous/sockets.js';

/** `holder` is the id of the process that had the claim already, or 0 if it is in another container. */
export type Claim = { release: () => void; holder?: number };

export async function claim(name: string): Promise<Claim> {
  if (!HAS_ABSTRACT_NAMES) return { release: () => undefined };
  const path = abstractPath(`claim ${name}`);
  const server = createServer((socket) => socket.destroy()).unref();
  const release = () => void server.close();
  server.on('error', () => undefined).listen({ path, exclusive: true });
  const isOurs = await once(server, 'listening').catch(() => false);
  return isOurs ? { release } : { release, holder: await holderOf(path) };
}

/** The kernel answers, so the holder may be busy. Another user's socket is no claim on ours. */
async function holderOf(path: string): Promise<number | undefined> {
  const socket = connect({ path }).on('error', () => undefined);
  const isHeld = await once(socket, 'connect').catch(() => false);
  const holder = isHeld ? credentialsOf(socket) : undefined;
  socket.destroy();
  return holder?.uid === process.geteuid?.() ? holder?.pid : undefined;
}
