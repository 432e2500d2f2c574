// The abstract Unix socket on which a rank answers `collectives status`. Its name says which rank it
// is, so that even one which is stopped can be listed.

export interface RankIdentity {
  /** Random hexadecimal digits, which all ranks of one join share. */
  job: string;
  rank: number;
  size: number;
}

/** An abstract name may have this many bytes. Node 20 pads one to that length when it connects. */
const NAME_BYTES = 107;

const prefix = () => `collectives-status-${process.geteuid?.()}`;

/** Returns the name without the zero byte that makes it abstract. */
export function statusSocketName({ job, rank, size }: RankIdentity): string {
  return `${prefix()}-${job}-${rank}-${size}`.padEnd(NAME_BYTES, '.');
}

/** Lists the ranks that the text of /proc/net/unix names. Any user could have made those names. */
export function identitiesIn(sockets: string): RankIdentity[] {
  const pattern = new RegExp(` @${prefix()}-([\\da-f]+)-(\\d+)-(\\d+)\\.+$`, 'gm');
  const found = [...sockets.matchAll(pattern)].map(([, job = '', rank, size]) => {
    return { job, rank: Number(rank), size: Number(size) };
  });
  // A connection that a rank has accepted is listed under the same name.
  return [...new Map(found.map((it) => [statusSocketName(it), it])).values()];
}
