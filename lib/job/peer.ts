interface Peer {
  pid: number;
  uid: number;
}

/** The process at the other end of a Unix socket. */
export function peerOf(fd: number): Peer | undefined {
  const { addon } = module.require('../addon') as {
    addon: () => { peerOf(fd: number): Peer | undefined };
  };
  return addon().peerOf(fd);
}
