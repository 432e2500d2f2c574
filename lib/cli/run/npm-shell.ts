// npx and `npm run` start their command through `sh -c`, and pass SIGTERM on to that shell alone.
// It dies without telling its child, so the launcher has to notice that for itself.
import { basename } from 'node:path';
import { statusOf } from '../../common/system.js';
import { type Ancestor, lineage } from '../../common/procfs.js';
import { splitAtBackground } from './shell-words.js';

const POLL_MS = 200;

/**
 * Calls `listener` if one of npm's shells above this process ends while it waits for its command,
 * which it does only when it is killed. The end of any other ancestor means nothing, since a script
 * may put the launcher in the background and exit.
 */
export function onNpmShellKilled(listener: () => void): void {
  const links = ancestry();
  if (!links.some(({ isWatched }) => isWatched)) return;
  const timer = setInterval(() => {
    const broken = links.find(({ child, parent }) => statusOf(child)?.parent !== parent);
    if (!broken) return;
    clearInterval(timer);
    if (broken.isWatched && statusOf(broken.child)) listener();
  }, POLL_MS).unref();
}

/** Goes upwards as far as this process's group does, so that `setsid` sets a job free of npm. */
function ancestry(): { child: number; parent: number; isWatched: boolean }[] {
  const links = [];
  const group = statusOf(process.pid)?.group;
  for (const parent of lineage(process.ppid)) {
    if (statusOf(parent.pid)?.group !== group) break;
    const child: number = links.at(-1)?.parent ?? process.pid;
    links.push({ child, parent: parent.pid, isWatched: isWaitingShell(parent) });
  }
  return links;
}

function isWaitingShell({ words: [, flag, line = ''], env }: Ancestor): boolean {
  const script = env.npm_lifecycle_script;
  if (flag !== '-c' || script === undefined || !line.startsWith(script)) return false;
  // If the line has an `&`, the launcher must be named after the last one, and only there.
  const parts = splitAtBackground(line);
  const name = basename(process.argv[1] ?? '');
  return parts.length === 1 || parts.findIndex((part) => part.includes(name)) === parts.length - 1;
}
