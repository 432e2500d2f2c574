// Formats the doctor's report as text.
import type { CardInfo } from '../../vendors/cards.js';
import { describeRemedy, type Check } from '../../vendors/checks.js';
import { autoWithoutCards, REGISTRY } from '../../vendors/registry.js';
import type { BackendReport } from '../../bootstrap/backends.js';
import type { Backend } from '../../common/options.js';
import type { Report } from './report.js';

const LABEL_WIDTH = 7;
const STATUS_WIDTH = 9;

/** Without a width, lines are not wrapped, so that they can be searched. */
export function render(report: Report, width = 10_000): string {
  const { version, node, platform, container, addon, auto, backends } = report;
  const place = container ? ', in a container' : '';
  const labelled = (label: string, text: string) =>
    wrapBeside(label.padEnd(LABEL_WIDTH), text, width);
  return [
    `node-collectives ${version} on Node ${node}, ${platform}${place}`,
    '',
    ...labelled('addon', addon.loaded ? `loaded, with ${addon.kernels} kernels` : addon.reason),
    ...labelled('auto', auto.backend === null ? auto.reason : describeAuto(auto.backend)),
    ...backends.flatMap((backend) => [
      ...labelled(backend.name, summarise(backend, report)),
      ...details(backend, width - LABEL_WIDTH).map((line) => line && indent(LABEL_WIDTH, line)),
    ]),
    '',
    conclusion(report),
  ].join('\n');
}

function describeAuto(backend: Backend): string {
  if (REGISTRY[backend].vendor) return `picks ${backend}`;
  const across = autoWithoutCards({ oneHost: false });
  const underMpirun = autoWithoutCards({ oneHost: false, mpi: 'openmpi' });
  return `picks ${backend}, or for a job of several hosts ${across} (${underMpirun} under mpirun)`;
}

function summarise(backend: BackendReport, { addon }: Report): string {
  const { available, reason, library, version, checks } = backend;
  const software = version ? `, with ${version}${library ? ` (${library})` : ''}` : '';
  if (available) return `available${software}`;
  if (checks.length > 0) return `unavailable${software}`;
  return `unavailable: ${!addon.loaded && reason === addon.reason ? 'needs the addon' : reason}`;
}

function details({ devices, checks }: BackendReport, width: number): string[] {
  if (checks.length === 0) return [];
  return [...cardTable(devices), ...checks.flatMap((check) => checkLines(check, width)), ''];
}

function cardTable(cards: CardInfo[]): string[] {
  const column = (title: string, cell: (card: CardInfo) => string | number | undefined) => {
    if (cards.every((card) => cell(card) === undefined)) return [];
    const cells = [title, ...cards.map((card) => String(cell(card) ?? '-'))];
    const width = Math.max(...cells.map((text) => text.length));
    return [cells.map((text) => text.padEnd(width))];
  };
  const columns = [
    ...column('card', (card) => card.index),
    ...column('model', (card) => card.name),
    ...column('bus id', (card) => card.busId),
    ...column('memory', ({ memory }) => memory && `${Math.round(memory / 2 ** 30)} GiB`),
    ...column('driver', (card) => card.driver),
    ...column('module', (card) => card.moduleId),
  ];
  const row = (position: number) => columns.map((cells) => cells[position]).join('  ');
  return (columns[0] ?? []).map((_, position) => row(position).trimEnd());
}

function checkLines(check: Check, width: number): string[] {
  const { status, message } = check;
  const label = (status === 'failed' ? 'FAILED' : status).padEnd(STATUS_WIDTH);
  return wrapBeside(
    label,
    status === 'ok' ? message : `${message}\n${describeRemedy(check)}`,
    width,
  );
}

function conclusion({ addon, broken, backends }: Report): string {
  if (!addon.loaded) return 'Not ready: the addon does not load.';
  if (broken.length > 0) return `Not ready: ${broken.join(' and ')} cannot run.`;
  const { length } = backends.flatMap(({ checks }) => checks).filter((it) => it.status !== 'ok');
  return length === 0 ? 'Ready.' : `Ready, with ${length} warning${length === 1 ? '' : 's'}.`;
}

/** Puts text beside a label and wraps it at spaces. A path longer than a line stays whole. */
function wrapBeside(label: string, text: string, width: number): string[] {
  const room = Math.max(width - label.length, 20);
  const line = new RegExp(`.{1,${room}}(?= |$)|\\S+`, 'g');
  return text
    .split('\n')
    .flatMap((paragraph) => paragraph.match(line) ?? [])
    .map((each, position) => (position === 0 ? label + each : indent(label.length, each.trim())));
}

function indent(columns: number, line: string): string {
  return ' '.repeat(columns) + line;
}
