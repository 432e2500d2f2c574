// Turns the benchmark's rows into the picture for `--plot`: time and bandwidth against size.
import { drawChart, type Series } from './chart.js';
import type { Measurement, Row } from './sweep.js';

interface Curve {
  /** The collective, dtype, op, root and buffer mode. One that does not apply is undefined. */
  labels: (string | undefined)[];
  points: [bytes: number, measurement: Measurement][];
}

export function plot(rows: readonly Row[], subtitle: string): string {
  const curves = curvesOf(rows.filter(({ size }) => size > 0));
  // What all the curves share goes in the title, and what tells them apart in the legend.
  const valuesAt = (at: number) => new Set(curves.flatMap(({ labels }) => labels[at] ?? []));
  const shared = [0, 1, 2, 3, 4].map(valuesAt).map((all) => (all.size === 1 ? [...all] : []));
  const title = shared.flat().join(', ');

  const seriesOf = (measure: 'time' | 'busbw' | 'algbw'): Series[] =>
    curves.map(({ labels, points }) => ({
      name: labels.filter((label, at) => label && !shared[at]?.length).join(', ') || title,
      points: points.map(([bytes, measurement]) => [bytes, measurement[measure]]),
    }));
  // With one rank the bus bandwidth of most collectives is zero, so the algorithm's is drawn
  // instead.
  const onBus = curves.every(({ points }) => points.every(([, { busbw }]) => busbw > 0));
  return drawChart({
    title: title || 'collectives',
    subtitle,
    panels: [
      { title: 'time (µs)', scale: 'log', series: seriesOf('time') },
      {
        title: `${onBus ? 'bus' : 'algorithm'} bandwidth (GB/s)`,
        scale: 'linear',
        series: seriesOf(onBus ? 'busbw' : 'algbw'),
      },
    ],
  });
}

function curvesOf(rows: readonly Row[]): Curve[] {
  const curves = new Map<string, Curve>();
  for (const { collective, dtype, op, root, size, outOfPlace, inPlace } of rows) {
    const modes = { 'out of place': outOfPlace, 'in place': inPlace };
    for (const [mode, measurement] of Object.entries(modes)) {
      if (!measurement) continue;
      const rooted = root === null ? undefined : `root ${root}`;
      const labels = [collective, dtype, op ?? undefined, rooted, mode];
      const curve = curves.get(labels.join()) ?? { labels, points: [] };
      curve.points.push([size, measurement]);
      curves.set(labels.join(), curve);
    }
  }
  return [...curves.values()];
}
