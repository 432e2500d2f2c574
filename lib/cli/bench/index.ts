// This folder is `collectives bench`, which times collectives with the flags and the output of
// nccl-tests. main.ts registers it. This file reads the flags, and then rank.ts runs on the main
// thread of every rank.
import { accessSync, constants } from 'node:fs';
import { dirname } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { DTYPES, OPS, takesOp, type DType, type Op } from '../../common/dtypes.js';
import { integer } from '../run/options.js';
import { COLLECTIVES, opsFor, shapeOf, type Collective } from '../verify/collectives.js';
import { runAsJob } from '../verify/job.js';
import { bench, type Settings } from './rank.js';
import { parseSize, type Sweep } from './sizes.js';

interface Flags extends Partial<Sweep> {
  op?: Op[];
  datatype?: DType[];
  root: number | 'all';
  iters?: number;
  warmup_iters: number;
  check: number;
  sync?: true;
  inFlight: number;
  alloc?: true;
  onCard?: true;
  json?: true;
  plot?: string;
}

const DEFAULT_RANGE = { minbytes: 8, maxbytes: 64 * 2 ** 20 };
const MAX_BYTES = 2 ** 40;
const MAX_CALLS = 1e9;
const MAX_IN_FLIGHT = 100_000;
const NCCL_DTYPES = { half: 'float16', float: 'float32', double: 'float64' } as const;

const EXAMPLES = `
Examples:
  collectives bench -n 4 -b 1K -e 128M -f 4
  collectives bench --hpus all --on-card --in-flight 100
  collectives bench all --plot speeds.svg
  collectives bench reduce --xpus 0,1 --on-card -d bfloat16 -o max`;

export function register(program: Command): void {
  const command = program
    .command('bench')
    .description('Time a collective over a range of sizes, and check its results.')
    .argument(
      '[collective]',
      `${COLLECTIVES.join(', ')} or all (default: allreduce)`,
      oneOrAll(COLLECTIVES),
    )
    .option(
      '-b, --minbytes <size>',
      'the first size; K, M and G are powers of 1024 (default: 8)',
      size(0),
    )
    .option('-e, --maxbytes <size>', 'the largest size (default: 64M)', size(0))
    .option('-f, --stepfactor <factor>', 'multiply the size by this (default: 2)', factor)
    .option('-i, --stepbytes <size>', 'add this to the size instead', size(1))
    .option('-o, --op <op>', `${OPS.join(', ')} or all (default: sum)`, oneOrAll(OPS))
    .option(
      '-d, --datatype <dtype>',
      'a dtype, or all (default: float32)',
      oneOrAll(DTYPES, NCCL_DTYPES),
    )
    .option('-r, --root <rank>', 'a rank, or all', root, 0)
    .option(
      '--iters <count>',
      'timed calls (default: as many as fill 50 ms)',
      integer(1, MAX_CALLS),
    )
    .option('-w, --warmup_iters <count>', 'calls before those', integer(0, MAX_CALLS), 5)
    .option('-c, --check <count>', 'checked calls after them', integer(0, MAX_CALLS), 1)
    .option('--sync', 'time the blocking calls')
    .addOption(
      new Option('--in-flight <count>', 'queue this many calls before each wait')
        .argParser(integer(1, MAX_IN_FLIGHT))
        .default(1)
        .conflicts('sync'),
    )
    .option('--alloc', "use arrays from the communicator's alloc()")
    .addOption(new Option('--on-card', 'use arrays that stay on the card').conflicts('alloc'))
    .option('--json', 'print one JSON document')
    .option(
      '--plot <file.svg>',
      'draw time and bandwidth against size; with all, a chart for each collective',
      svgFile,
    )
    .addHelpText('after', EXAMPLES);
  runAsJob(command, { settings: settingsOf, perform: bench });
}

function settingsOf(command: Command): Settings {
  const [named = ['allreduce']] = command.processedArgs as [Collective[]?];
  const flags = command.opts<Flags>();
  const { op: ops = ['sum'], datatype: dtypes = ['float32'], stepbytes, stepfactor } = flags;
  const { root, iters, warmup_iters: warmup, check, sync = false, json = false, plot } = flags;

  const minbytes = flags.minbytes ?? Math.min(DEFAULT_RANGE.minbytes, flags.maxbytes ?? Infinity);
  const maxbytes = flags.maxbytes ?? Math.max(DEFAULT_RANGE.maxbytes, minbytes);
  if (minbytes > maxbytes)
    command.error(`error: -b is ${minbytes} bytes, above the ${maxbytes} of -e`);
  if (!ops.some((op) => dtypes.some((dtype) => takesOp(dtype, op)))) {
    const kind = ops[0] === 'avg' ? 'a float' : 'an integer';
    command.error(`error: ${ops.join()} needs ${kind} dtype, not ${dtypes.join()}`);
  }
  const collectives = named.filter((name) =>
    dtypes.some((dtype) => opsFor(name, dtype, ops).length > 0),
  );
  if (collectives.length === 0) command.error(`error: ${named.join()} does not take ${ops.join()}`);
  if (plot && collectives.every((name) => shapeOf(name).empty)) {
    command.error('error: a barrier has no sizes to plot');
  }

  const memory = flags.onCard ? 'card' : flags.alloc ? 'alloc' : 'ordinary';
  const sizes = { minbytes, maxbytes, stepbytes, stepfactor };
  return {
    collectives,
    dtypes,
    ops,
    root,
    ...sizes,
    iters,
    warmup,
    check,
    sync,
    inFlight: flags.inFlight,
    memory,
    json,
    plot,
  };
}

/**
 * Makes a parser for one of `names`, or "all". It ignores case, dashes and underscores, so that
 * nccl-tests' `all_reduce` is read as `allreduce`.
 */
function oneOrAll<Name extends string>(names: readonly Name[], aliases: Record<string, Name> = {}) {
  const plain = (text: string) => text.toLowerCase().replace(/[-_]/g, '');
  const meanings = new Map<string, Name[]>([
    ...names.map((name): [string, Name[]] => [plain(name), [name]]),
    ...Object.entries(aliases).map(([alias, name]): [string, Name[]] => [alias, [name]]),
    ['all', [...names]],
  ]);
  return (text: string): Name[] => {
    const meaning = meanings.get(plain(text));
    if (meaning) return meaning;
    throw new InvalidArgumentError(`It must be ${names.join(', ')} or all.`);
  };
}

function size(least: number) {
  return (text: string): number => {
    const bytes = parseSize(text);
    if (bytes !== undefined && bytes >= least && bytes <= MAX_BYTES) return bytes;
    throw new InvalidArgumentError(
      `It must be a size from ${least} to 1024G, as in 512, 64K or 1.5M.`,
    );
  };
}

function factor(text: string): number {
  if (/^\d{1,9}(\.\d+)?$/.test(text.trim()) && Number(text) >= 1) return Number(text);
  throw new InvalidArgumentError('It must be a number, 1 or more.');
}

function root(text: string): number | 'all' {
  if (text === 'all') return text;
  if (/^\d{1,9}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError('It must be a rank, or all.');
}

/** The file is checked now, because it is written only after the whole sweep has run. */
function svgFile(file: string): string {
  if (!/\.svg$/i.test(file)) throw new InvalidArgumentError('Its name must end in .svg.');
  try {
    accessSync(dirname(file), constants.W_OK);
  } catch {
    throw new InvalidArgumentError(`${dirname(file)} is not a folder that you can write to.`);
  }
  return file;
}
