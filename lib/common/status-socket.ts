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

/** Returns the name without the zero byte that makes it abstract. */
export function statusSocketName({ job, rank, size }: RankIdentity): string {
  const name = `collectives-status-${process.geteuid?.()}-${job}-${rank}-${size}`;
  return name.padEnd(NAME_BYTES, '.');
}
