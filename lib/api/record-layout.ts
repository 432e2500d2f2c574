// The order in which a record's values travel. It goes by their paths, so ranks may have their keys
// in any order. A program passes the same few records at every step, so recent layouts are kept.
import { addon, type LayoutHandle } from '../addon/index.js';

/** What follows a key among a record's tokens. A list is given as its length. */
export const Token = { array: -1, number: -2, bigint: -3, open: -4, close: -5 } as const;

type Tokens = readonly (string | number)[];

export interface RecordLayout {
  /** These are positions among the record's arrays, or among its scalars, as they were found. */
  arrays: number[];
  numbers: number[];
  bigints: number[];
  handle: LayoutHandle;
  /** Names an array of the call for an error. One that holds scalars has the name of its first. */
  nameOf(index: number): string;
}

interface Leaf {
  path: string;
  index: number;
  sortKey: string;
}

const LAYOUTS_KEPT = 16;
const recent: { tokens: Tokens; layout: RecordLayout }[] = [];

export function layoutOf(tokens: Tokens): RecordLayout {
  const known = recent.find((entry) => areEqual(entry.tokens, tokens));
  if (known) return known.layout;
  const layout = newLayout(tokens);
  if (recent.unshift({ tokens, layout }) > LAYOUTS_KEPT) recent.pop();
  return layout;
}

/** Adds a key to a path, as JavaScript would write it, so that no two paths read the same. */
export function stepTo(path: string, key: string): string {
  if (!/^[A-Za-z_$][\w$]*$/.test(key)) return `${path}[${JSON.stringify(key)}]`;
  return path ? `${path}.${key}` : key;
}

export function nameOfPath(path: string): string {
  return `data${path.startsWith('[') ? '' : '.'}${path}`;
}

function areEqual(a: Tokens, b: Tokens): boolean {
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return true;
}

/**
 * Numbers within paths count by their value, so that layer 10 follows layer 9. That is usually the
 * order in memory too, in which the arrays are checked and copied fastest.
 */
function byPath(a: Leaf, b: Leaf): number {
  const [first, second] = a.sortKey === b.sortKey ? [a.path, b.path] : [a.sortKey, b.sortKey];
  return first < second ? -1 : 1;
}

function leafOf(path: string, index: number): Leaf {
  return { path, index, sortKey: path.replace(/\d+/g, (digits) => digits.padStart(8, '0')) };
}

function newLayout(tokens: Tokens): RecordLayout {
  const leaves = leavesOf(tokens);
  for (const group of Object.values(leaves)) group.sort(byPath);
  const groups = Object.entries(leaves);
  const handle = addon().createLayout(
    groups.flatMap(([, group]) => group.map(({ path }) => path)),
    groups.flatMap(([kind, group]) => group.map(() => kind)),
  );
  const { '': arrays, 'a number': numbers, 'a bigint': bigints } = leaves;
  const named = [...arrays, ...numbers.slice(0, 1), ...bigints.slice(0, 1)];
  const indices = (group: Leaf[]) => group.map(({ index }) => index);
  return {
    arrays: indices(arrays),
    numbers: indices(numbers),
    bigints: indices(bigints),
    handle,
    nameOf: (index) => nameOfPath(named[index]!.path),
  };
}

/** Groups the values by the kinds of RecordLayout in native/core/call.h, with the arrays first. */
function leavesOf(tokens: Tokens) {
  const none = (): Leaf[] => [];
  const leaves = {
    '': none(),
    'a number': none(),
    'a bigint': none(),
    'an empty list': none(),
    'an empty record': none(),
  };
  const { '': arrays, 'a number': numbers, 'a bigint': bigints } = leaves;
  const paths = [''];
  for (let at = 0; at < tokens.length; at += 2) {
    const [path, token] = [stepTo(paths.at(-1)!, tokens[at] as string), tokens[at + 1] as number];
    const scalar = leafOf(path, numbers.length + bigints.length);
    if (token === Token.array) arrays.push(leafOf(path, arrays.length));
    if (token === Token.number) numbers.push(scalar);
    if (token === Token.bigint) bigints.push(scalar);
    if (token === Token.open) paths.push(path);
    if (token === Token.close) paths.pop();
    if (token === Token.open && tokens[at + 3] === Token.close)
      leaves['an empty record'].push(scalar);
    if (token === 0) leaves['an empty list'].push(scalar);
    for (let item = 0; item < token; item++) arrays.push(leafOf(`${path}[${item}]`, arrays.length));
  }
  return leaves;
}
