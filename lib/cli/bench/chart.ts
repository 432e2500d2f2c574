// Draws line charts of a measure against size in bytes, as SVG.
import { formatSize } from './sizes.js';

export interface Series {
  /** Series of one name share a colour and an entry in the legend, across panels. */
  name: string;
  points: readonly (readonly [bytes: number, value: number])[];
}

export interface Panel {
  /** The measure and its unit. */
  title: string;
  scale: 'log' | 'linear';
  series: readonly Series[];
}

export interface Chart {
  title: string;
  subtitle?: string;
  /** The panels are drawn side by side. */
  panels: readonly Panel[];
}

interface Axis {
  ticks: number[];
  /** Maps a value to a fraction, from 0 at the start of the axis to 1 at its end. */
  position(value: number): number;
}

const PANEL = { width: 480, plotLeft: 68, plotWidth: 384, plotTop: 92, plotHeight: 270 };
const PLOT_BOTTOM = PANEL.plotTop + PANEL.plotHeight;
const LEGEND = { top: PLOT_BOTTOM + 66, rowHeight: 20, characterWidth: 7 };
const MAX_TICKS = 7;

// These are Okabe and Ito's colours, which colour-blind readers can tell apart. Once they run out,
// they are used again with dashed lines.
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];
const DASHES = ['none', '7 4', '2 3', '9 3 2 3'];

export function drawChart({ title, subtitle = '', panels }: Chart): string {
  const names = [...new Set(panels.flatMap(({ series }) => series.map(({ name }) => name)))];
  const width = PANEL.width * panels.length;
  const entryWidth = 56 + LEGEND.characterWidth * Math.max(0, ...names.map((it) => it.length));
  const columns = Math.max(1, Math.floor((width - PANEL.plotLeft) / entryWidth));
  const height = LEGEND.top + LEGEND.rowHeight * Math.ceil(names.length / columns);

  const legend = names.flatMap((name, index) => {
    const x = PANEL.plotLeft + entryWidth * (index % columns);
    const y = LEGEND.top + LEGEND.rowHeight * Math.floor(index / columns);
    return [`<path d="M${x} ${y - 4}h26" ${strokeOf(index)}/>`, text(x + 32, y, name)];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" ` +
      `viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#333">`,
    `<title>${escape(title)}</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(PANEL.plotLeft, 28, title, 'font-size="17" font-weight="bold"'),
    text(PANEL.plotLeft, 48, subtitle, 'fill="#666"'),
    ...panels.flatMap((panel, index) => drawPanel(panel, PANEL.width * index, names)),
    ...legend,
    '</svg>\n',
  ].join('\n');
}

function drawPanel(panel: Panel, offset: number, names: string[]): string[] {
  const drawable = ([bytes, value]: Series['points'][number]) =>
    bytes > 0 && Number.isFinite(value) && (value > 0 || panel.scale === 'linear');
  const points = panel.series.flatMap((series) => series.points.filter(drawable));
  const values = points.map(([, value]) => value);
  const sizes = logAxis(
    points.map(([bytes]) => bytes),
    2,
  );
  const measures = panel.scale === 'log' ? logAxis(values, 10) : linearAxis(values);

  const left = offset + PANEL.plotLeft;
  const x = (bytes: number) => round(left + PANEL.plotWidth * sizes.position(bytes));
  const y = (value: number) => round(PLOT_BOTTOM - PANEL.plotHeight * measures.position(value));
  return [
    text(left, PANEL.plotTop - 14, panel.title, 'font-size="13" font-weight="bold"'),
    ...sizes.ticks.flatMap((bytes) => [
      `<path d="M${x(bytes)} ${PANEL.plotTop}V${PLOT_BOTTOM}" stroke="#e4e4e4"/>`,
      text(x(bytes), PLOT_BOTTOM + 18, formatSize(bytes), 'text-anchor="middle"'),
    ]),
    ...measures.ticks.flatMap((value) => [
      `<path d="M${left} ${y(value)}h${PANEL.plotWidth}" stroke="#e4e4e4"/>`,
      text(left - 8, y(value) + 4, formatValue(value), 'text-anchor="end"'),
    ]),
    `<path d="M${left} ${PANEL.plotTop}V${PLOT_BOTTOM}h${PANEL.plotWidth}" fill="none" stroke="#888"/>`,
    text(left + PANEL.plotWidth / 2, PLOT_BOTTOM + 38, 'size', 'text-anchor="middle" fill="#666"'),
    ...panel.series.flatMap((series) => {
      const style = names.indexOf(series.name);
      const places = series.points.filter(drawable).map(([bytes, value]) => [x(bytes), y(value)]);
      return [
        `<polyline points="${places.join(' ')}" fill="none" ${strokeOf(style)}/>`,
        ...places.map(
          ([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="2.5" fill="${colourOf(style)}"/>`,
        ),
      ];
    }),
  ];
}

function logAxis(values: number[], base: 2 | 10): Axis {
  const log = base === 2 ? Math.log2 : Math.log10;
  const logs = values.length > 0 ? values.map(log) : [0];
  const low = Math.floor(Math.min(...logs));
  const span = Math.max(1, Math.ceil(Math.max(...logs)) - low);
  const stride = Math.ceil(span / (MAX_TICKS - 1));
  return {
    ticks: steps(Math.floor(span / stride)).map((step) => base ** (low + step * stride)),
    position: (value) => (log(value) - low) / span,
  };
}

function linearAxis(values: number[]): Axis {
  const largest = Math.max(0, ...values) || 1;
  const least = largest / (MAX_TICKS - 1);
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
const formatValue = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const colourOf = (style: number) => COLOURS[style % COLOURS.length];

function strokeOf(style: number): string {
  const dashes = DASHES[Math.floor(style / COLOURS.length) % DASHES.length];
  return `stroke="${colourOf(style)}" stroke-width="2" stroke-dasharray="${dashes}"`;
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${round(y)}"${attributes && ` ${attributes}`}>${escape(content)}</text>`;
}

function escape(content: string): string {
  return content.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}
