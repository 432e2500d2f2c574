// Structured clones over a socket, one to a line. Under mpirun a rank has no IPC channel.
import { createInterface } from 'node:readline';
import { deserialize, serialize } from 'node:v8';

export function send(socket, message) {
  socket.write(`${serialize(message).toString('base64')}\n`);
}

export function receive(socket, onMessage) {
  createInterface({ input: socket })
    .on('line', (line) => onMessage(deserialize(Buffer.from(line, 'base64'))))
    // The other end may be killed at any moment; the socket's 'close' reports that.
    .on('error', () => {});
}
