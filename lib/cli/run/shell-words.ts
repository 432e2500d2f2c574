// Reads text by a POSIX shell's rules for quoting. Nothing is expanded, and no shell is run.

const QUOTED = /'([^']*)'|"((?:[^"\\]|\\[^])*)"|\\([^])/g;
const WORD = new RegExp(`(?:${QUOTED.source}|[^\\s'"\\\\])+`, 'g');

/** Returns undefined if a quote is left open, or the text ends in a backslash. */
export function splitWords(text: string): string[] | undefined {
  if (text.replace(WORD, '').trim() !== '') return undefined;
  const words = (text.match(WORD) ?? []).filter((word) => !/^(\\\n)+$/.test(word));
  return words.map((word) => word.replace(QUOTED, unquote));
}

function unquote(_match: string, single?: string, double?: string, escaped?: string): string {
  return single ?? double?.replace(/\\([$`"\\])|\\\n/g, '$1') ?? escaped!.replace('\n', '');
}

/** The parts of a command line that end in `&`, and so run in the background, and then the rest. */
export function splitAtBackground(line: string): string[] {
  const masked = line.replace(QUOTED, (quoted) => quoted.replaceAll('&', '_'));
  return masked.split(/(?<![&<>|])&(?!&)/);
}
