// Runs a vendor's smi tool, which is its counterpart of nvidia-smi, and parses the values it
// prints.
import { spawn } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';

const DEADLINE_MS = 10_000;
const MAX_OUTPUT = 1 << 20;

/** Why a tool listed no cards. */
export interface ToolProblem {
  kind: 'missing' | 'hung' | 'unrelated' | 'unreadable';
  message: string;
}

export interface ToolOutput {
  /** The lines of standard output and then of standard error, with each run of spaces made one. */
  lines: string[];
  /** This is set if the tool did not run to its end. */
  problem?: ToolProblem;
}

/**
 * Runs a tool on PATH. The promise never rejects, and it resolves at the deadline even if a hung
 * driver makes the tool impossible to kill.
 */
export function runTool(tool: string, args: string[] = []): Promise<ToolOutput> {
  const deadline = Number(process.env.COLLECTIVES_INTERNAL_SMI_MS ?? DEADLINE_MS);
  return new Promise((resolve) => {
    const child = spawn(tool, args, { stdio: ['ignore', 'pipe', 'pipe'] });
    const output = { stdout: '', stderr: '' };
    const giveUp = (kind: ToolProblem['kind'], what: string) => {
      clearTimeout(timer);
      resolve({ lines: [], problem: { kind, message: `${tool} ${what}` } });
    };
    const timer = setTimeout(() => {
      child.kill('SIGKILL');
      child.stdout.destroy();
      child.stderr.destroy();
      child.unref();
      giveUp('hung', `did not answer within ${deadline / 1000} s`);
    }, deadline);

    child.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'ENOENT') giveUp('missing', 'is not on PATH');
      else giveUp('unreadable', `could not be run (${error.code})`);
    });
    if (child.pid === undefined) return;
    for (const stream of ['stdout', 'stderr'] as const) {
      child[stream].setEncoding('utf8').on('data', (text: string) => {
        if (output[stream].length < MAX_OUTPUT) output[stream] += text;
      });
    }
    child.on('close', (_status, signal) => {
      if (signal) return giveUp('unreadable', `was ended by ${signal}`);
      clearTimeout(timer);
      resolve({ lines: tidyLines(`${output.stdout}\n${output.stderr}`) });
    });
  });
}

function tidyLines(text: string): string[] {
  return stripVTControlCharacters(text)
    .split(/[\r\n]+/)
    .map((line) => line.replace(/\s+/g, ' ').trim())
    .filter(Boolean);
}

/** Explains why a tool's output listed no card, quoting the tool if it printed anything. */
export function listedNothing(tool: string, { lines, problem }: ToolOutput): ToolProblem {
  const words = lines.find((line) => /\p{L}/u.test(line));
  const what = words ? `listed no card, and said "${words.slice(0, 160)}"` : 'printed nothing';
  return problem ?? { kind: 'unreadable', message: `${tool} ${what}` };
}

/** Returns a table cell's text, or undefined for a placeholder such as "N/A". */
export function textOf(cell = ''): string | undefined {
  return /^\[?(N\/A|ERR!|Unknown Error|Not Supported|)\]?$/i.test(cell) ? undefined : cell;
}

export function integerOf(cell = ''): number | undefined {
  return /^\d+$/.test(cell) ? Number(cell) : undefined;
}

/** The PCI address in `text`, spelled as sysfs spells it. */
export function busIdOf(text = ''): string | undefined {
  return /[\da-f]{4}:[\da-f]{2}:[\da-f]{2}\.[0-7]/.exec(text.toLowerCase())?.[0];
}

/** Converts a size such as "98304 MiB" to bytes. A number without a unit counts MiB. */
export function bytesOf(cell = ''): number | undefined {
  const [, amount, prefix] = /^(\d+) ?(?:([MG])i?B)?$/i.exec(cell.trim()) ?? [];
  if (amount === undefined) return undefined;
  return Number(amount) * 2 ** (prefix?.toUpperCase() === 'G' ? 30 : 20);
}
