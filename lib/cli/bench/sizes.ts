// Parses, prints and steps through byte counts as nccl-tests does, where K, M and G are powers of
// 1024. The scripts in bench/ use this too.

const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

/** Reads `512`, `64k`, `1.5M`, `8MB` or `1 GiB`. */
export function parseSize(text: string): number | undefined {
  const match = /^(\d+\.?\d*|\.\d+)\s*(?:([kmg])i?)?b?$/i.exec(text.trim());
  if (!match) return undefined;
  const power = match[2] ? 'kmg'.indexOf(match[2].toLowerCase()) + 1 : 0;
  return Math.floor(Number(match[1]) * 1024 ** power);
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${UNITS[power]}`;
}

export interface Sweep {
  minbytes: number;
  maxbytes: number;
  stepbytes?: number;
  stepfactor?: number;
}

/** Yields a sweep's sizes. A factor above 1 overrides a step, and with neither the sizes double. */
export function* sizesOf({ minbytes, maxbytes, stepbytes, stepfactor }: Sweep): Generator<number> {
  const factor = stepfactor ?? (stepbytes ? 1 : 2);
  for (let bytes = minbytes; bytes <= maxbytes;) {
    yield bytes;
    bytes =
      factor > 1 ? Math.max(Math.floor(bytes * factor), bytes + 1) : bytes + (stepbytes ?? 2 ** 20);
  }
}
