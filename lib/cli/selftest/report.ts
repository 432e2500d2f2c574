// Decides what goes into the file of `--report`: all that is needed to mend a host from afar.
import { release } from 'node:os';
import { addon } from '../../addon/index.js';
import { placement, type Placement } from '../../bootstrap/placement.js';
import { messageOf } from '../../common/errors.js';
import { resolveOptions } from '../../common/options.js';
import { packageVersion } from '../../common/system.js';
import { cardListIn } from '../../vendors/card-list.js';
import { mappedFiles, setLoadListener } from '../../vendors/libraries.js';
import { loadVendor, vendors } from '../../vendors/registry.js';
import { readText } from '../../vendors/sysroot.js';
import { render } from '../doctor/render.js';
import { buildReport } from '../doctor/report.js';
import type { JobObserver, JobOptions } from '../verify/job.js';
import { ReportFile } from './report-file.js';
import { describeVariable } from './secrets.js';

/** The variables that matter on any backend. Each vendor adds its own. */
const COMMON_VARIABLES =
  /^COLLECTIVES_|^(CXX|LD_LIBRARY_PATH|LD_PRELOAD|(LOCAL_)?(RANK|WORLD_SIZE))$/;
/** How often a rank that is waiting in a call writes what it has learnt. */
const UPDATE_MS = 250;
const MAX_OUTPUT_BYTES_PER_RANK = 64 * 1024;

export class Report implements JobObserver {
  #writer = 'launcher';
  /** This is set in a rank. */
  #progress?: { step: string; show: (step: string) => void; listsFiles: boolean };
  readonly #listedFiles = new Set<string>();
  readonly #outputBytes = new Map<number, number>();

  private constructor(private readonly file: ReportFile) {}

  /** Opens the file. The first process on each host also describes that host. */
  static async start(path: string, options: JobOptions): Promise<Report> {
    if (options.asRank) return new Report(new ReportFile(path, 'append'));
    const { size = 1, localRank = 0 } = placementIfValid() ?? {};
    // Processes that start side by side cannot tell which is first, so none may empty the file.
    const isAlone = size === 1 && (options.nnodes ?? options.ips?.length ?? 1) === 1;
    const file = new ReportFile(path, isAlone ? 'replace' : 'append');
    if (localRank === 0) await describeHost(file, options);
    return new Report(file);
  }

  onErrorOutput(rank: number, lines: Buffer): void {
    const earlier = this.#outputBytes.get(rank) ?? 0;
    const room = MAX_OUTPUT_BYTES_PER_RANK - earlier;
    this.#outputBytes.set(rank, earlier + lines.length);
    if (room < 0) return;
    // The cut is at the end of a line, since half a secret would not be recognised as one.
    const kept = lines.subarray(0, lines.subarray(0, room).lastIndexOf('\n') + 1);
    const notice = lines.length > room ? '(The rest is left out. --log-dir keeps it all.)' : '';
    this.file.add(`rank ${rank}: standard error`, [`${kept.toString()}${notice}`.trimEnd()]);
  }

  onJoin({ rank, localRank = 0 }: Placement): void {
    this.#writer = `rank ${rank}`;
    const show = this.file.addLine(`${this.#writer}: last step begun`);
    // The ranks of one host load the same files.
    this.#progress = { step: '', show, listsFiles: localRank === 0 };
    this.onStep('joining');
    setLoadListener((libraries) => this.add('files about to be loaded', libraries));
    setInterval(() => this.#update(), UPDATE_MS).unref();
  }

  /** Notes the step that this rank is about to take, in case it is the last. */
  onStep(step: string): void {
    if (!this.#progress) return;
    this.#addFailedCalls();
    this.#progress.step = step;
    this.#progress.show(step);
  }

  add(heading: string, lines: readonly string[]): void {
    this.file.add(`${this.#writer}: ${heading}`, lines);
  }

  onEnd(outcome: string): void {
    this.#update();
    this.add('end', [outcome]);
  }

  #update(): void {
    if (!this.#progress) return;
    this.#addFailedCalls();
    if (!this.#progress.listsFiles) return;
    const libraries = mappedFiles().filter((path) => /\.(so|node)\b/.test(path));
    this.add(
      'files loaded',
      libraries.filter((path) => !this.#listedFiles.has(path)),
    );
    for (const path of libraries) this.#listedFiles.add(path);
  }

  #addFailedCalls(): void {
    const calls = failedCalls().map((call) => `${call}, during: ${this.#progress?.step}`);
    this.add('vendor calls that failed', calls);
  }
}

function failedCalls(): string[] {
  try {
    return addon().takeFailedCalls();
  } catch {
    // The addon does not load, which joining reports.
    return [];
  }
}

/** Malformed variables stop the job a moment later, and the report then has that error. */
function placementIfValid(): Placement | undefined {
  try {
    return placement();
  } catch {
    return undefined;
  }
}

async function describeHost(file: ReportFile, options: JobOptions): Promise<void> {
  const system = /^PRETTY_NAME="?([^"\n]*)/m.exec(readText('/etc/os-release') ?? '')?.[1];
  file.add(new Date().toISOString(), [
    `collectives ${process.argv.slice(2).join(' ')}`,
    `${system ?? 'Linux'}, kernel ${release()}, user ${process.getuid?.()}`,
  ]);

  const patterns = (await Promise.all(vendors().map(loadVendor))).flatMap((vendor) => [
    vendor.settingVariables,
    vendor.hostVariables,
  ]);
  const names = Object.keys(process.env).filter((name) =>
    [COMMON_VARIABLES, ...patterns].some((pattern) => pattern?.test(name)),
  );
  file.add('variables', names.length > 0 ? names.sort().map(describeVariable) : ['None is set']);

  try {
    const asked =
      cardListIn(options)?.entry.backend ?? resolveOptions({ backend: options.backend }).backend;
    file.add('doctor', [render(await buildReport(packageVersion(), asked))]);
  } catch (error) {
    file.add('doctor', [messageOf(error)]);
  }
}
