// Charts. They answer only to pointing and clicking, so a swipe scrolls the page; a table always has their figures.

import { address, amend } from "./address.js";
import { el, notice } from "./dom.js";
import { amountText, axisTitle, intervalText, shownEnds, shownValue, valueText } from "./format.js";
import { loadScript } from "./loading.js";
import { site } from "./model.js";

export const COLOURS = 10; // --line-0 and on, in style.css
export const SHAPES = ["circle", "rect", "triangle", "rectRot"];
const FONT = "12px system-ui, sans-serif";
const BESIDE_THE_PLOT = 120; // pixels, at most
const LABEL_GAP = 12;
const ARROW = 7;

const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function chartPoint(x, figure) {
  const [[low, high], interval] = [shownEnds([figure.low, figure.high], figure.one), intervalText(figure)];
  return { x, y: shownValue(figure.value, figure.one), low, high, text: `${valueText(figure)}${interval && ` (${interval})`}` };
}

// An x axis with as many of the `labels` as fit without touching. The first ones have priority.
export function labelledAxis(labels, options) {
  const position = options.type === "logarithmic" ? Math.log : Number;
  const afterBuildTicks = (axis) => {
    const { ctx, width } = axis.chart;
    const pixels = (width - BESIDE_THE_PLOT) / (position(axis.max) - position(axis.min));
    const kept = [];
    ctx.font = FONT;
    for (const label of labels) {
      const [at, reach] = [position(label.value) * pixels, (ctx.measureText(label.text).width + LABEL_GAP) / 2];
      if (kept.every((other) => Math.abs(other.at - at) >= other.reach + reach)) kept.push({ ...label, at, reach });
    }
    axis.ticks = kept.sort((a, b) => a.value - b.value);
  };
  return { ...options, afterBuildTicks, ticks: { autoSkip: false, maxRotation: 0, callback: (_, index, ticks) => ticks[index].text } };
}

// Intervals as bars, and events as numbered lines. A point's `noise` is drawn darker, within its interval.
const annotations = (events) => ({
  id: "annotations",
  beforeDatasetsDraw(chart) {
    const { ctx, chartArea: area, scales: { x, y } } = chart;
    const stroke = (at, from, to) => {
      ctx.beginPath();
      ctx.moveTo(x.getPixelForValue(at), Math.min(from, area.bottom));
      ctx.lineTo(x.getPixelForValue(at), Math.max(to, area.top));
      ctx.stroke();
    };
    const arrow = (at, tip, back) => ctx.fill(new Path2D(`M${x.getPixelForValue(at)} ${tip}l${-back / 2} ${back}h${back}z`));
    const bar = (at, [low, high], globalAlpha) => {
      ctx.globalAlpha = globalAlpha;
      if (!(high > low)) return;
      stroke(at, y.getPixelForValue(low), y.getPixelForValue(high));
      ctx.globalAlpha = 0.6;
      if (low < y.min) arrow(at, area.bottom, -ARROW);
      if (high > y.max) arrow(at, area.top, ARROW);
    };
    ctx.save();
    chart.data.datasets.forEach(({ data, borderColor }, index) => {
      Object.assign(ctx, { strokeStyle: borderColor, fillStyle: borderColor, lineWidth: data.length > 150 ? 1 : 3 });
      for (const point of chart.isDatasetVisible(index) ? data.filter(({ isCopy }) => !isCopy) : []) {
        bar(point.x, [point.low, point.high], point.noise ? 0.15 : 0.4);
        if (point.noise) bar(point.x, point.noise, 0.6);
      }
    });
    Object.assign(ctx, { strokeStyle: cssColour("soft"), fillStyle: cssColour("ink"), globalAlpha: 1, lineWidth: 1, font: FONT });
    ctx.setLineDash([4, 4]);
    const rowEnds = [0, 0, 0];
    events.forEach((at, index) => {
      stroke(at, area.bottom, area.top);
      const left = x.getPixelForValue(at) + 3;
      const row = rowEnds.findIndex((end) => end < left);
      if (row < 0) return;
      ctx.fillText(index + 1, left, area.top + 12 + 13 * row);
      rowEnds[row] = left + ctx.measureText(index + 1).width + 3;
    });
    ctx.restore();
  },
});

function dataset({ name, points, colour, shape = "circle", hollow, joined = true, listed = true }, hidden) {
  const borderColor = cssColour(colour);
  const radius = Math.min(Math.max(innerWidth / 4 / points.length, 1.5), 4);
  const pointRadius = points.map(({ isCopy }) => (isCopy ? radius / 3 : radius));
  return { label: name, data: points, listed, hidden, showLine: joined, borderColor, backgroundColor: hollow ? cssColour("paper") : borderColor, borderWidth: 1.5, pointStyle: shape, pointRadius, pointHitRadius: 6 };
}

// `one` is a case with the chart's unit. `hiding` has the names of the hidden lines, and `toggle`, which the legend calls.
export function chart({ description, lines, x, y, one, hiding, events = [], onPick }) {
  if (site.install_for_charts) return notice("There is no chart, only the table. To get charts, run ", el("code", {}, site.install_for_charts), ", then ", el("code", {}, "asv publish"), ".");
  const canvas = el("canvas", { role: "img", ariaLabel: `${description}. The table below has the figures.` });
  const box = el("div", { className: "chart" }, canvas);
  const pointOf = (item, drawn) => drawn.data.datasets[item.datasetIndex].data[item.index];
  const draw = () => {
    if (!box.isConnected) return;
    Object.assign(Chart.defaults, { color: cssColour("soft"), borderColor: cssColour("rule") });
    Chart.defaults.font.family = "system-ui, sans-serif";
    const labels = { usePointStyle: true, boxHeight: 7, color: cssColour("ink"), filter: (item, data) => data.datasets[item.datasetIndex].listed };
    const options = {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", intersect: true },
      scales: { x, y: { title: { display: true, text: axisTitle(one) }, ticks: { callback: (value) => amountText(value, one).replace(/\.0+(?!\d)/, "") }, ...y } },
      plugins: {
        legend: { labels, onClick: (_, { text }) => setTimeout(hiding.toggle, 0, text) }, // the chart has to finish this click first
        tooltip: { callbacks: { title: ([item]) => item.raw.title, label: (item) => item.raw.text } },
      },
      onHover: (_, items) => (canvas.style.cursor = onPick && items.length ? "pointer" : ""),
      onClick: (event, [item], drawn) => item && onPick?.(pointOf(item, drawn), event.native),
    };
    const datasets = lines.map((line) => dataset(line, hiding.names.includes(line.name)));
    new Chart(canvas, { type: "scatter", data: { datasets }, options, plugins: [annotations(events)] });
    box.classList.add("drawn");
  };
  // By the next frame, the caller has put the box in the page.
  loadScript("chart-library").then(() => new Promise(requestAnimationFrame)).then(draw).catch((error) => box.replaceWith(notice(`There is no chart: ${error.message}`)));
  return box;
}

// The lines that the legend has hidden, which the address holds.
export function hidingIn({ view, machine, options }) {
  const names = options.hide?.split("\t") ?? [];
  const toggled = (name) => (names.includes(name) ? names.filter((other) => other !== name) : [...names, name]);
  return { names, toggle: (name) => amend(address(view, machine, { ...options, hide: toggled(name).join("\t") })) };
}

export function discardCharts() {
  for (const drawn of Object.values(window.Chart?.instances ?? {})) drawn.destroy();
}
