// Messages between a test and its ranks: length-prefixed structured clones over a socket. Node's
// own IPC channel would not reach a rank that mpirun starts.
import { deserialize, serialize } from 'node:v8';

const HEADER_BYTES = 4;

export function send(socket, message) {
  const body = serialize(message);
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32LE(body.length);
  socket.cork();
  socket.write(header);
  socket.write(body);
  socket.uncork();
}

export function receive(socket, onMessage) {
  let [part, filled, isHeader] = [Buffer.alloc(HEADER_BYTES), 0, true];
  socket.on('data', (chunk) => {
    for (let taken = 0; taken < chunk.length;) {
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < part.length) return;
      if (!isHeader) onMessage(deserialize(part));
      part = Buffer.alloc(isHeader ? part.readUInt32LE() : HEADER_BYTES);
      [filled, isHeader] = [0, !isHeader];
    }
  });
  // The other end may be killed at any moment; the socket's 'close' reports that.
  socket.on('error', () => {});
}
