// The relative links of Markdown pages, and whether they lead anywhere.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export interface Link {
  /** The page that holds the link, as a path below the root. */
  page: string;
  /** As it is written, such as `api.md#order`. */
  target: string;
}

/** A page without its blocks of code, in which `#` and brackets are not Markdown. */
function proseOf(root: string, page: string): string {
  return readFileSync(join(root, page), 'utf8').replace(/^ *```[^]*?^ *```$/gm, '');
}

/** The page's inline links, images and link definitions, except those with a URL scheme. */
export function relativeLinks(root: string, page: string): Link[] {
  const prose = proseOf(root, page).replace(/`.*?`/g, '');
  return [...prose.matchAll(/(?:\]\(|^\[[^\]]+\]: +)([^\s)]+)/gm)]
    .map(([, target = '']) => ({ page, target }))
    .filter(({ target }) => !/^[a-z]+:/i.test(target));
}

/** The anchors that GitHub and npm give a page's headings. A repeated heading gets a number. */
function anchorsOf(root: string, page: string): Set<string> {
  const anchors = new Set<string>();
  for (const [, heading = ''] of proseOf(root, page).matchAll(/^#{1,6} +(.*)$/gm)) {
    const slug = heading
      .replace(/\]\(.*?\)/g, '')
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  return anchors;
}

/** The links that lead to none of `files` or their folders, or to a heading that is not there. */
export function brokenLinks(root: string, files: readonly string[], links: Link[]): Link[] {
  return links.filter(({ page, target }) => {
    const [path = '', anchor] = target.split('#');
    const file = path === '' ? page : join(dirname(page), path);
    if (anchor !== undefined) return !files.includes(file) || !anchorsOf(root, file).has(anchor);
    return !files.some((each) => each === file || each.startsWith(join(file, '/')));
  });
}
