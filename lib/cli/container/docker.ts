// Builds the options of `docker run` that are the same for every vendor, and runs the command.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import { resolve } from 'node:path';
import { isatty } from 'node:tty';
import { CollectiveError, invalidArgument } from '../../common/errors.js';
import { bind } from '../../vendors/docker.js';

const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** Docker's terminal merges the two outputs and ends lines with CRLF, which would spoil a pipe. */
const wantsTerminal = () => isatty(0) && isatty(1);

export function sessionOptions(): string[] {
  return [
    '--rm',
    // As process 1, a program would ignore the signals for which it has no handler.
    '--init',
    '--interactive',
    ...(wantsTerminal() ? ['--tty'] : []),
    ...['--network', 'host'],
    // The token is passed by name alone, which keeps its value out of the list of processes.
    ...(process.env.COLLECTIVES_TOKEN ? ['--env', 'COLLECTIVES_TOKEN'] : []),
  ];
}

/**
 * Runs as the calling user. The vendors' libraries look up the user's name, so they need
 * /etc/passwd.
 */
export function userOptions(): string[] {
  const group = process.getgid?.();
  const otherGroups = process.getgroups?.().filter((each) => each !== group) ?? [];
  return [
    ...['--user', `${process.getuid?.()}:${group}`],
    ...otherGroups.flatMap((each) => ['--group-add', String(each)]),
    ...bind('/etc/passwd', 'ro'),
    ...bind('/etc/group', 'ro'),
    ...['--env', 'HOME=/tmp'],
  ];
}

/**
 * Mounts the working folder and each `--mount`. A dry run does not require the paths to exist,
 * because the printed command may be meant for another host.
 */
export function mountOptions(specs: string[], isDryRun = false): string[] {
  const project = process.cwd();
  if (project === '/') throw invalidArgument('The working folder', 'below the root', project);
  const targetOf = (spec: string) => resolve(spec.split(':')[1] ?? spec);
  const mounts = specs.flatMap((spec) => {
    if (spec.includes(':')) return ['--volume', spec];
    // Docker would create a missing path as an empty folder owned by root.
    if (spec === '' || !(isDryRun || existsSync(spec))) {
      throw invalidArgument('--mount', 'a path that exists, or HOST:CONTAINER[:OPTIONS]', spec);
    }
    return bind(resolve(spec), 'ro');
  });
  // Docker refuses two mounts at one place.
  const isMounted = specs.some((spec) => targetOf(spec) === project);
  return [...(isMounted ? [] : bind(project, 'rw')), ...mounts, '--workdir', project];
}

/** Quotes words so that a POSIX shell reads them back unchanged. */
export function shellLine(words: string[]): string {
  const quote = (word: string) =>
    /^[\w./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return words.map(quote).join(' ');
}

/** Resolves to Docker's exit status, which is the command's. */
export async function runDocker(args: string[]): Promise<number> {
  // This comes first, or an early signal would end this process and leave Docker running.
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => docker.kill(signal));
  // Without a terminal, Docker runs in a process group of its own, so that it gets each signal only
  // once, from us. With a terminal it stays in our group, and reads Ctrl-C as a key.
  const docker = spawn('docker', args, { stdio: 'inherit', detached: !wantsTerminal() });
  try {
    const [status, signal] = (await once(docker, 'exit')) as [number | null, NodeJS.Signals];
    return status ?? 128 + constants.signals[signal];
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new CollectiveError(
      'ERR_UNAVAILABLE',
      `docker ${code === 'ENOENT' ? 'is not on PATH' : `could not be run (${code})`}. ` +
        'Install Docker, or print the command with --dry-run.',
      { cause },
    );
  }
}
