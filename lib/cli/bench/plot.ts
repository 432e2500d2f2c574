// Turns the benchmark's rows into the picture for `--plot`: time and bandwidth against size, or
// for several collectives a small chart of each one's bandwidth.
import { drawChart, drawGrid, formatValue, type Panel, type Series } from './chart.js';
import { formatSize } from './sizes.js';
import type { Measurement, Row } from './sweep.js';

interface Curve {
  collective: string;
  /** The dtype, op, root and buffer mode. One that does not apply is undefined. */
  labels: (string | undefined)[];
  points: [bytes: number, measurement: Measurement][];
}

export function plot(rows: readonly Row[], subtitle: string): string {
  const curves = curvesOf(rows.filter(({ size }) => size > 0));
  const collectives = [...new Set(curves.map(({ collective }) => collective))];
  // What all the curves share goes in the title, and what tells them apart in the legend.
  const valuesAt = (at: number) => new Set(curves.flatMap(({ labels }) => labels[at] ?? []));
  const shared = [0, 1, 2, 3].map(valuesAt).map((all) => (all.size === 1 ? [...all] : []));
  const title = [collectives.length === 1 ? collectives : 'collectives', ...shared]
    .flat()
    .join(', ');

  const seriesOf = (drawn: Curve[], measure: 'time' | 'busbw' | 'algbw'): Series[] =>
    drawn.map(({ labels, points }) => ({
      name: labels.filter((label, at) => label && !shared[at]?.length).join(', ') || title,
      points: points.map(([bytes, measurement]) => [bytes, measurement[measure]]),
    }));
  // With one rank the bus bandwidth of most collectives is zero, so the algorithm's is drawn
  // instead.
  const onBus = curves.every(({ points }) => points.every(([, { busbw }]) => busbw > 0));
  const bandwidth = `${onBus ? 'bus' : 'algorithm'} bandwidth`;
  const bandwidthPanel = (title: string, drawn: Curve[]): Panel => ({
    title,
    scale: 'linear',
    series: seriesOf(drawn, onBus ? 'busbw' : 'algbw'),
  });

  if (collectives.length <= 1) {
    const time: Panel = { title: 'time (µs)', scale: 'log', series: seriesOf(curves, 'time') };
    return drawChart({
      title,
      subtitle,
      panels: [time, bandwidthPanel(`${bandwidth} (GB/s)`, curves)],
    });
  }
  const panels = collectives.map((name) => {
    const own = curves.filter(({ collective }) => collective === name);
    return { ...bandwidthPanel(name, own), note: latencyOf(own) };
  });
  return drawGrid({ title, subtitle, panels }, bandwidth, 'GB/s');
}

/** Gives the best time at the smallest size, which a chart of bandwidth cannot show. */
function latencyOf(curves: Curve[]): string {
  const [bytes, { time }] = curves
    .flatMap(({ points }) => points)
    .reduce((a, b) => ((a[0] - b[0] || a[1].time - b[1].time) <= 0 ? a : b));
  return `${formatValue(time)} µs at ${formatSize(bytes)}`;
}

function curvesOf(rows: readonly Row[]): Curve[] {
  const curves = new Map<string, Curve>();
  for (const { collective, dtype, op, root, size, outOfPlace, inPlace } of rows) {
    const modes = { 'out of place': outOfPlace, 'in place': inPlace };
    for (const [mode, measurement] of Object.entries(modes)) {
      if (!measurement) continue;
      const rooted = root === null ? undefined : `root ${root}`;
      const labels = [dtype, op ?? undefined, rooted, mode];
      const key = [collective, ...labels].join();
      const curve = curves.get(key) ?? { collective, labels, points: [] };
      curve.points.push([size, measurement]);
      curves.set(key, curve);
    }
  }
  return [...curves.values()];
}
