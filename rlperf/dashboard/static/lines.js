// The lines of a scaling chart: each way of doing the work is one.

import { COLOURS, SHAPES } from "./chart.js";
import { allCases, site } from "./model.js";

const LINE_PARAMS = ["device", "form", "kind", "format", "transport", "codec"];

export const sizeOf = (one) => Number(one.params.get(one.benchmark.axis));
export const plottedCases = allCases.filter((one) => one.benchmark.chart && sizeOf(one) > 0);

// The parameters that are neither the axis nor a line's. Each makes a menu.
export const facetsOf = (one) => [...one.params].filter(([name]) => name !== one.benchmark.axis && !LINE_PARAMS.includes(name));

// The address's options for a chart. A parameter may have the name of one of the page's own.
export const optionName = (param) => (["chart", "machine", "hide"].includes(param) ? `param.${param}` : param);
export const optionsFor = (chart, facets) => ({ ...Object.fromEntries([...facets].map(([name, value]) => [optionName(name), value])), chart });
export const chartOptions = (one) => optionsFor(one.benchmark.chart, facetsOf(one));

// "4,096 envs", or "batch 512".
export function sizeText(sizes, axis) {
  const [numbers, noun] = [sizes.map((size) => size.toLocaleString("en")).join(" and "), axis.replace(/^num_/, "")];
  return noun.endsWith("s") ? `${numbers} ${numbers === "1" ? noun.slice(0, -1) : noun}` : `${noun} ${numbers}`;
}

export function lineName({ benchmark, params }) {
  const parts = LINE_PARAMS.map((name) => (name === "device" ? params.get(name)?.toUpperCase() : params.get(name)));
  // Two benchmarks of a chart may not end up as one line.
  const twin = site.benchmarks.some((other) => other !== benchmark && other.chart === benchmark.chart && other.label === benchmark.label);
  return [twin && benchmark.name, benchmark.label, ...parts].filter(Boolean).join(" ") || benchmark.name;
}

// A line has one style on every chart and machine, and shares it with no line that it can meet.
export function lineStyles() {
  const charts = [...Map.groupBy(plottedCases, (one) => one.benchmark.chart).values()].map((cases) => [...new Set(cases.map(lineName))]);
  const numbers = new Map();
  for (const name of new Set(charts.toSorted((a, b) => b.length - a.length).flat())) {
    const taken = charts.filter((names) => names.includes(name)).flat().map((other) => numbers.get(other));
    numbers.set(name, [...Array(taken.length).keys()].find((number) => !taken.includes(number)));
  }
  return (name) => ({ colour: `line-${numbers.get(name) % COLOURS}`, shape: SHAPES[numbers.get(name) % SHAPES.length] });
}

// A line's latest figures. An unpaired speed holds its run's speed, so it is joined only to those of the commit that has the most.
// A case that no longer runs is left off its line too.
export function linePoints(machine, cases) {
  const points = cases.map((one) => machine.latest.get(one)).filter(Boolean).map((figure) => ({ ...figure, x: sizeOf(figure.one) }));
  const runOf = (point) => (point.paired || !point.one.benchmark.is_speed ? "any" : point.commit);
  const runs = Map.groupBy(points.filter(({ one }) => !machine.missing.has(one)), runOf);
  const most = runs.get("any") ?? [...runs.values()].sort((a, b) => b.length - a.length)[0] ?? [];
  return points.map((point) => ({ ...point, joined: most.includes(point) })).sort((a, b) => a.x - b.x);
}

// The logarithm of a line's value at x, as it is drawn: straight between its points, on logarithmic axes.
function heightAt(points, x) {
  const at = Math.max(points.findIndex((point) => point.x >= x), 1);
  const [left, right] = [points[at - 1], points[at]];
  return Math.log(left.value) + (Math.log(x / left.x) / Math.log(right.x / left.x)) * Math.log(right.value / left.value);
}

// The last place between two sizes at which the drawn lines meet.
function meeting(a, b, from, to) {
  const sizes = [...new Set([...a, ...b].map((point) => point.x))].filter((x) => x >= from && x <= to).sort((x, y) => x - y);
  const gaps = sizes.map((x) => heightAt(a, x) - heightAt(b, x));
  const at = gaps.findLastIndex((gap) => gap * gaps.at(-1) <= 0);
  const x = sizes[at] * (sizes[at + 1] / sizes[at]) ** (gaps[at] / (gaps[at] - gaps[at + 1]));
  return { x, value: Math.exp(heightAt(a, x)) };
}

// Where one line passes another. A line is ahead at a size only if the two intervals there do not overlap.
export function crossovers(lines, { axis, higher_is_better }) {
  const drawn = lines.map(({ name, points }) => ({ name, points: points.filter((point) => point.joined && point.value > 0) }));
  return drawn.flatMap((a, index) => drawn.slice(index + 1).flatMap((b) => {
    const leads = a.points.flatMap((p) => {
      const q = b.points.find(({ x }) => x === p.x);
      return q && (p.low > q.high || q.low > p.high) ? [{ x: p.x, leader: p.value > q.value === higher_is_better ? a : b }] : [];
    });
    return leads.slice(1).flatMap(({ x, leader }, at) => {
      const before = leads[at];
      if (leader === before.leader) return [];
      return [{ ...meeting(a.points, b.points, before.x, x), text: `${leader.name} overtakes ${before.leader.name} between ${sizeText([before.x, x], axis)}` }];
    });
  }));
}
