// Reads the soname of a shared library: the name under which other libraries ask for it.
import { closeSync, openSync, readSync } from 'node:fs';

/** The magic number, then the marks of a 64-bit file and of a little-endian one. */
const ELF64_LE = '\x7fELF\x02\x01';
const [PT_LOAD, PT_DYNAMIC] = [1, 2];
const [DT_STRTAB, DT_SONAME] = [5, 14];
const DYNAMIC_ENTRY_BYTES = 16;
const MAX_READ = 1 << 16;

type Read = (offset: number, bytes: number) => Buffer;

/** Returns undefined if the file has no soname, or is not a library. */
export function sonameOf(path: string): string | undefined {
  let file: number | undefined;
  try {
    const opened = (file = openSync(path, 'r'));
    return findSoname((offset, bytes) => {
      const buffer = Buffer.alloc(Math.min(bytes, MAX_READ));
      return buffer.subarray(0, readSync(opened, buffer, 0, buffer.length, offset));
    });
  } catch {
    // The dynamic loader explains a damaged file better than we could.
    return undefined;
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

const wordAt = (bytes: Buffer, at: number) => Number(bytes.readBigUInt64LE(at));

function findSoname(read: Read): string | undefined {
  const segments = segmentsOf(read);
  const dynamic = segments.find(({ type }) => type === PT_DYNAMIC);
  if (!dynamic) return undefined;
  const entries = read(dynamic.offset, dynamic.bytes);
  const values = new Map<number, number>();
  for (let at = 0; at < entries.length; at += DYNAMIC_ENTRY_BYTES) {
    values.set(wordAt(entries, at), wordAt(entries, at + 8));
  }
  const [strings, name] = [values.get(DT_STRTAB), values.get(DT_SONAME)];
  if (strings === undefined || name === undefined) return undefined;
  // The string table is given by its address in memory, and not by its place in the file.
  const holder = segments.findLast(({ type, address }) => type === PT_LOAD && address <= strings);
  if (!holder) return undefined;
  const text = read(holder.offset + strings - holder.address + name, 256).toString();
  return text.split('\0')[0];
}

function segmentsOf(read: Read) {
  const header = read(0, 64);
  if (!header.toString('latin1').startsWith(ELF64_LE)) return [];
  const [first, width, length] = [
    wordAt(header, 32),
    header.readUInt16LE(54),
    header.readUInt16LE(56),
  ];
  return Array.from({ length }, (_, position) => {
    const entry = read(first + position * width, width);
    const [offset, address, bytes] = [wordAt(entry, 8), wordAt(entry, 16), wordAt(entry, 32)];
    return { type: entry.readUInt32LE(0), offset, address, bytes };
  });
}
