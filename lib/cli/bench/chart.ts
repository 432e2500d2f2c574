// Draws line charts of a measure against size in bytes, as SVG.
import { formatSize } from './sizes.js';

export interface Series {
  /** Series of one name share a colour and an entry in the legend, across panels. */
  name: string;
  points: readonly (readonly [bytes: number, value: number])[];
}

export interface Panel {
  /** The measure and its unit, or in a grid what was measured. */
  title: string;
  /** In a grid, a line below the title. */
  note?: string;
  scale: 'log' | 'linear';
  series: readonly Series[];
}

export interface Chart {
  title: string;
  subtitle?: string;
  panels: readonly Panel[];
}

interface Axis {
  ticks: number[];
  /** Maps a value to a fraction, from 0 at the start of the axis to 1 at its end. */
  position(value: number): number;
}

/** The rectangle in which a panel's lines are drawn, and how finely its axes are divided. */
interface Frame {
  left: number;
  top: number;
  width: number;
  height: number;
  maxTicks: number;
  dotRadius: number;
}

const MARGIN = 68;
const LARGE = { left: MARGIN, top: 92, width: 384, height: 270, maxTicks: 7, dotRadius: 2.5 };
const LARGE_PITCH = 480;
const SMALL = { left: MARGIN, top: 124, width: 200, height: 130, maxTicks: 5, dotRadius: 1.8 };
const SMALL_PITCH = { x: 256, y: 204 };
const GRID_COLUMNS = 5;
const LEGEND = { rowHeight: 20, characterWidth: 7 };
const HEADING = 'font-size="13" font-weight="bold"';

// These are Okabe and Ito's colours, which colour-blind readers can tell apart. Once they run out,
// they are used again with dashed lines.
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];
const DASHES = ['none', '7 4', '2 3', '9 3 2 3'];

/** Draws the panels side by side, each with its own axes. */
export function drawChart(chart: Chart): string {
  const names = namesOf(chart);
  const bottom = LARGE.top + LARGE.height;
  const body = chart.panels.flatMap((panel, index) => {
    const frame = { ...LARGE, left: LARGE.left + LARGE_PITCH * index };
    const { axes, lines } = drawPanel(panel, frame, names, [panel]);
    return [
      text(frame.left, frame.top - 14, panel.title, HEADING),
      ...axes,
      text(frame.left + frame.width / 2, bottom + 38, 'size', 'text-anchor="middle" fill="#666"'),
      ...lines,
    ];
  });
  return drawPage(chart, body, LARGE_PITCH * chart.panels.length, bottom + 66);
}

/** Draws small multiples of one measure. They share their axes, so that they can be compared. */
export function drawGrid(chart: Chart, measure: string, unit: string): string {
  const { panels } = chart;
  const names = namesOf(chart);
  const body = panels.flatMap((panel, index) => {
    const left = SMALL.left + SMALL_PITCH.x * (index % GRID_COLUMNS);
    const top = SMALL.top + SMALL_PITCH.y * Math.floor(index / GRID_COLUMNS);
    const { axes, lines } = drawPanel(panel, { ...SMALL, left, top }, names, panels);
    return [
      text(left, top - 26, panel.title, HEADING),
      text(left, top - 11, panel.note ?? '', 'font-size="11" fill="#666"'),
      '<g font-size="10">',
      ...(index % GRID_COLUMNS === 0 ? [upright(16, top + SMALL.height / 2, unit)] : []),
      ...axes,
      '</g>',
      ...lines,
    ];
  });
  const caption = text(MARGIN, 68, `Each chart: ${measure} against size`, 'fill="#666"');
  const width = MARGIN + SMALL_PITCH.x * GRID_COLUMNS - 20;
  const lastTop = SMALL.top + SMALL_PITCH.y * (Math.ceil(panels.length / GRID_COLUMNS) - 1);
  return drawPage(chart, [caption, ...body], width, lastTop + SMALL.height + 50);
}

function namesOf({ panels }: Chart): string[] {
  return [...new Set(panels.flatMap(({ series }) => series.map(({ name }) => name)))];
}

/** Puts the titles above `body`, and the legend below. */
function drawPage(chart: Chart, body: string[], width: number, legendTop: number): string {
  const { title, subtitle = '' } = chart;
  const names = namesOf(chart);
  const entryWidth = 56 + LEGEND.characterWidth * Math.max(0, ...names.map((it) => it.length));
  const columns = Math.max(1, Math.floor((width - MARGIN) / entryWidth));
  const height = legendTop + LEGEND.rowHeight * Math.ceil(names.length / columns);

  const legend = names.flatMap((name, index) => {
    const x = MARGIN + entryWidth * (index % columns);
    const y = legendTop + LEGEND.rowHeight * Math.floor(index / columns);
    return [`<path d="M${x} ${y - 4}h26" ${strokeOf(index)}/>`, text(x + 32, y, name)];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" ` +
      `viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#333">`,
    `<title>${escape(title)}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(MARGIN, 28, title, 'font-size="17" font-weight="bold"'),
    text(MARGIN, 48, subtitle, 'fill="#666"'),
    ...body,
    ...legend,
    '</svg>\n',
  ].join('\n');
}

/** The axes span the points of all the panels in `spanned`. */
function drawPanel(panel: Panel, frame: Frame, names: string[], spanned: readonly Panel[]) {
  const { left, top, width, height, maxTicks } = frame;
  const drawable = ([bytes, value]: Series['points'][number]) =>
    bytes > 0 && Number.isFinite(value) && (value > 0 || panel.scale === 'linear');
  const points = spanned
    .flatMap(({ series }) => series)
    .flatMap((series) => series.points.filter(drawable));
  const values = points.map(([, value]) => value);
  const sizes = logAxis(
    points.map(([bytes]) => bytes),
    2,
    maxTicks,
  );
  const measures =
    panel.scale === 'log' ? logAxis(values, 10, maxTicks) : linearAxis(values, maxTicks);

  const bottom = top + height;
  const x = (bytes: number) => round(left + width * sizes.position(bytes));
  const y = (value: number) => round(bottom - height * measures.position(value));
  const axes = [
    ...sizes.ticks.flatMap((bytes) => [
      `<path d="M${x(bytes)} ${top}V${bottom}" stroke="#e4e4e4"/>`,
      text(x(bytes), bottom + 18, formatSize(bytes), 'text-anchor="middle"'),
    ]),
    ...measures.ticks.flatMap((value) => [
      `<path d="M${left} ${y(value)}h${width}" stroke="#e4e4e4"/>`,
      text(left - 8, y(value) + 4, formatValue(value), 'text-anchor="end"'),
    ]),
    `<path d="M${left} ${top}V${bottom}h${width}" fill="none" stroke="#888"/>`,
  ];
  const lines = panel.series.flatMap((series) => {
    const style = names.indexOf(series.name);
    const places = series.points.filter(drawable).map(([bytes, value]) => [x(bytes), y(value)]);
    return [
      `<polyline points="${places.join(' ')}" fill="none" ${strokeOf(style)}/>`,
      ...places.map(
        ([cx, cy]) =>
          `<circle cx="${cx}" cy="${cy}" r="${frame.dotRadius}" fill="${colourOf(style)}"/>`,
      ),
    ];
  });
  return { axes, lines };
}

function logAxis(values: number[], base: 2 | 10, maxTicks: number): Axis {
  const log = base === 2 ? Math.log2 : Math.log10;
  const logs = values.length > 0 ? values.map(log) : [0];
  const low = Math.floor(Math.min(...logs));
  const span = Math.max(1, Math.ceil(Math.max(...logs)) - low);
  const stride = Math.ceil(span / (maxTicks - 1));
  return {
    ticks: steps(Math.floor(span / stride)).map((step) => base ** (low + step * stride)),
    position: (value) => (log(value) - low) / span,
  };
}

function linearAxis(values: number[], maxTicks: number): Axis {
  const largest = Math.max(0, ...values) || 1;
  const least = largest / (maxTicks - 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const stride = decade * ([1, 2, 5].find((multiple) => multiple * decade >= least) ?? 10);
  const count = Math.ceil(largest / stride);
  return {
    ticks: steps(count).map((step) => step * stride),
    position: (value) => value / (count * stride),
  };
}

const steps = (last: number) => Array.from({ length: last + 1 }, (_, step) => step);
const round = (coordinate: number) => Math.round(coordinate * 10) / 10;
export const formatValue = (value: number) =>
  value.toLocaleString('en', { maximumSignificantDigits: 3 });
const colourOf = (style: number) => COLOURS[style % COLOURS.length];

function strokeOf(style: number): string {
  const dashes = DASHES[Math.floor(style / COLOURS.length) % DASHES.length];
  return `stroke="${colourOf(style)}" stroke-width="2" stroke-dasharray="${dashes}"`;
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${round(y)}"${attributes && ` ${attributes}`}>${escape(content)}</text>`;
}

function upright(x: number, y: number, content: string): string {
  return text(x, y, content, `text-anchor="middle" transform="rotate(-90 ${x} ${y})"`);
}

function escape(content: string): string {
  return content.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}
