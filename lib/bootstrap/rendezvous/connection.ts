// One connection of a rendezvous. It opens with a handshake in which each end sends a random nonce
// and proves the secret with an HMAC of both nonces, so the secret itself is never sent. After
// that, each message is a 4-byte length followed by JSON.
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { readSync } from 'node:fs';
import type { Socket } from 'node:net';
import { unmapped } from '../address.js';

const MAGIC = Buffer.from('collectives/1\n');
const NONCE_BYTES = 32;
const MAC_BYTES = 32;
const REJECTION = Buffer.alloc(MAC_BYTES);
const LENGTH_BYTES = 4;
const MAX_MESSAGE_BYTES = 16 << 20;
const READ_CHUNK_BYTES = 64 << 10;

/** How a handshake ended. `wrong protocol` means that the other end is some other program. */
export type HandshakeResult = 'authenticated' | 'wrong secret' | 'wrong protocol' | 'closed';

export function hmac(key: string | Buffer, ...parts: (string | Buffer)[]): Buffer {
  const mac = createHmac('sha256', key);
  for (const part of parts) mac.update(part);
  return mac.digest();
}

/** The socket's file descriptor. Node has no documented way to ask, so there may be no answer. */
export function descriptorOf(socket: Socket): number | undefined {
  return (socket as { _handle?: { fd: number } | null })._handle?.fd;
}

/** A connection on which both ends prove a secret, and then exchange bounded JSON messages. */
export class Connection<In extends { type: string }, Out> {
  readonly #socket: Socket;
  #wake?: () => void;
  /** After a failed write, this holds what the peer had sent and we have not read yet. */
  #unread?: Buffer;

  constructor(socket: Socket) {
    this.#socket = socket;
    const wake = () => this.#wake?.();
    socket.on('readable', wake).on('close', wake).on('error', wake);
    socket.setNoDelay(true);
  }

  /** This end's IP address, or `undefined` on a Unix socket. */
  get localAddress(): string | undefined {
    const { localAddress } = this.#socket;
    return localAddress && unmapped(localAddress);
  }

  /** The listener's half of the handshake. A stranger learns nothing that depends on the secret. */
  async challenge(secret: string): Promise<HandshakeResult> {
    const ours = randomBytes(NONCE_BYTES);
    this.#write(Buffer.concat([MAGIC, ours]));
    const theirs = await this.#readNonce();
    if (typeof theirs === 'string') return theirs;
    const result = await this.#verifyMac(hmac(secret, 'caller', ours, theirs));
    this.#write(result === 'authenticated' ? hmac(secret, 'listener', ours, theirs) : REJECTION);
    return result;
  }

  /** The client's half of the handshake. */
  async respond(secret: string): Promise<HandshakeResult> {
    const theirs = await this.#readNonce();
    if (typeof theirs === 'string') return theirs;
    const ours = randomBytes(NONCE_BYTES);
    this.#write(Buffer.concat([MAGIC, ours, hmac(secret, 'caller', theirs, ours)]));
    return this.#verifyMac(hmac(secret, 'listener', theirs, ours));
  }

  /** Sends one message on several connections, encoding it only once. */
  static broadcast<Out>(
    connections: Iterable<Connection<{ type: string }, Out>>,
    message: Out,
  ): void {
    const body = Buffer.from(JSON.stringify(message));
    const frame = Buffer.concat([Buffer.alloc(LENGTH_BYTES), body]);
    frame.writeUInt32BE(body.length);
    for (const connection of connections) connection.#write(frame);
  }

  send(message: Out): void {
    Connection.broadcast([this], message);
  }

  /** The next message, or `undefined` once the peer has gone or has broken the protocol. */
  async receive(): Promise<In | undefined> {
    const length = (await this.#read(LENGTH_BYTES))?.readUInt32BE();
    const body = length && length <= MAX_MESSAGE_BYTES ? await this.#read(length) : undefined;
    const message = body && parseMessage(body);
    if (!message) this.destroy();
    return message as In | undefined;
  }

  /** Lets the process end while this connection is still open. */
  unref(): void {
    this.#socket.unref();
  }

  /** Closes once what was sent has been handed to the kernel. */
  close(): void {
    if (this.#socket.writableLength === 0) this.destroy();
    else this.#socket.unref().destroySoon();
  }

  destroy(): void {
    this.#unread = undefined;
    this.#socket.destroy();
  }

  /**
   * A write fails when the peer has closed its end. Node then destroys the socket, and with it the
   * peer's last messages, which say whether it left in good order or why it failed. Node calls the
   * write's callback just before that, so those messages are saved here, for `#read` to hand out.
   */
  #write(bytes: Buffer): void {
    if (!this.#socket.writable) return;
    this.#socket.write(bytes, (error) => {
      if (error && !this.#socket.destroyed) this.#unread ??= drain(this.#socket);
    });
  }

  async #readNonce(): Promise<Buffer | 'wrong protocol' | 'closed'> {
    const magic = await this.#read(MAGIC.length);
    if (magic && !magic.equals(MAGIC)) return 'wrong protocol';
    return (await this.#read(NONCE_BYTES)) ?? 'closed';
  }

  async #verifyMac(expected: Buffer): Promise<HandshakeResult> {
    const mac = await this.#read(MAC_BYTES);
    if (!mac) return 'closed';
    return timingSafeEqual(mac, expected) ? 'authenticated' : 'wrong secret';
  }

  /** Pulls exactly `length` bytes, so a peer cannot make us buffer much more than we ask for. */
  async #read(length: number): Promise<Buffer | undefined> {
    while (!this.#unread && !this.#socket.destroyed) {
      const bytes = this.#socket.read(length) as Buffer | null;
      if (bytes) return bytes.length === length ? bytes : undefined;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    const unread = this.#unread;
    if (!unread || unread.length < length) return undefined;
    this.#unread = unread.subarray(length);
    return unread.subarray(0, length);
  }
}

/** Takes all that has arrived, without waiting: first from Node's buffer, then the kernel's. */
function drain(socket: Socket): Buffer {
  const chunks = [(socket.read() as Buffer | null) ?? Buffer.alloc(0)];
  const fd = descriptorOf(socket);
  try {
    for (let total = 0; fd !== undefined && total <= MAX_MESSAGE_BYTES;) {
      const chunk = Buffer.alloc(READ_CHUNK_BYTES);
      const length = readSync(fd, chunk);
      if (length === 0) break;
      chunks.push(chunk.subarray(0, length));
      total += length;
    }
  } catch {
    // The socket does not block, so EAGAIN or ECONNRESET here means that there is nothing more.
  }
  return Buffer.concat(chunks);
}

function parseMessage(body: Buffer): object | undefined {
  try {
    const value: unknown = JSON.parse(body.toString());
    return typeof value === 'object' && value !== null && 'type' in value ? value : undefined;
  } catch {
    return undefined;
  }
}
