// The front page's table of envs, and its other headline cases.

import { historyAddress } from "./address.js";
import { compareFigures } from "./comparison.js";
import { amount, el, link } from "./dom.js";
import { figureNotes, intervalText, kindText, lossOrGain, shownValue, valueText } from "./format.js";
import { lineName, sizeOf, sizeText } from "./lines.js";
import { allCases, figuresIn } from "./model.js";
import { table } from "./widgets.js";

const OPERATIONS = ["step", "reset", "init", "render", "vector step"];
const LEAST_SPAN = 0.3; // of a sparkline, as a share of its values, so that noise looks small

function sparkline(figures) {
  const svgElement = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const heights = figures.map((figure) => shownValue(figure.value, figure.one));
  if (figures.length < 2 || !heights.every(Number.isFinite)) return null;
  const [least, most, first, last] = [Math.min(...heights), Math.max(...heights), figures[0].commit.index, figures.at(-1).commit.index];
  const span = Math.max(most - least, LEAST_SPAN * Math.abs(most)) || 1;
  const points = figures.map(({ commit }, at) => `${1 + (58 * (commit.index - first)) / (last - first)},${10 - (16 * (heights[at] - (least + most) / 2)) / span}`);
  const svg = svgElement("svg", { class: "sparkline", viewBox: "0 0 60 20", role: "img", "aria-label": `Its last ${figures.length} results` });
  svg.append(svgElement("polyline", { points: points.join(" ") }));
  return svg;
}

function changeText(machine, since, figure, base) {
  if (since.commit.index >= figure.commit.index) return el("span", { className: "soft" }, figure.commit.index > base.index ? "first result" : "no newer result");
  const change = compareFigures(machine, since, figure);
  return [el("span", { className: { change: `figure ${lossOrGain(change)}`, noise: "figure soft" }[change.kind] ?? "soft" }, kindText(change)), since.commit !== base && el("span", { className: "soft" }, ` since ${since.commit.short}`)];
}

// A case's latest figure, its change since the commit `base`, and its sparkline.
function trend(machine, data, base, detail) {
  const one = allCases[data.case];
  const [figure, missing] = [machine.latest.get(one), machine.missing.get(one)];
  const line = (...children) => el("div", {}, children);
  const problem = missing && line(link(historyAddress(machine, one), el("span", { className: missing.failed ? "loss" : "soft" }, missing.failed ? "failed" : "skipped")));
  if (!figure) return problem;
  const notes = [detail, ...figureNotes(figure), figure.commit !== machine.commits.at(-1) && `as of ${figure.commit.short}`].filter(Boolean);
  return [
    problem,
    line(link(historyAddress(machine, one), el("strong", {}, valueText(figure)))),
    line(amount(intervalText(figure), "soft")),
    line(sparkline(figuresIn(machine, data.sparkline)), changeText(machine, figuresIn(machine, data.since)[0], figure, base)),
    notes.length > 0 && el("div", { className: "soft" }, notes.join(", ")),
  ];
}

// Which of several cases a cell shows.
function rivalName(one) {
  const { chart, axis, name } = one.benchmark;
  return chart && sizeOf(one) > 0 ? `${lineName(one)}, ${sizeText([sizeOf(one)], axis)}` : one.params.size > 1 || !one.params.has("env") ? one.name : name;
}

export function envTable(machine, base) {
  const operations = OPERATIONS.filter((name) => machine.envs.some(({ operation }) => operation === name));
  const cell = (data) => data && trend(machine, data, base, (data.has_rivals || data.operation === "vector step") && rivalName(allCases[data.case]));
  const rowOf = ([env, own]) => [el("b", {}, env), ...operations.map((name) => cell(own.find(({ operation }) => operation === name)))];
  const headers = ["env", ...operations].map((name) => name[0].toUpperCase() + name.slice(1));
  return machine.envs.length > 0 && el("div", { className: "envs" }, table(`Envs on ${machine.label}`, headers, [...Map.groupBy(machine.envs, ({ env }) => env)], rowOf));
}

export function headlineCards(machine, base) {
  const card = (data) => {
    const { benchmark, detail } = allCases[data.case];
    // A printed number has its name as its unit.
    const [name, which] = benchmark.is_printed ? [benchmark.name.replace(/\.track_\w+$/, "")] : [benchmark.name, detail];
    return el("div", { className: "card" }, el("h3", {}, name), el("div", { className: "soft" }, benchmark.summary), trend(machine, data, base, which));
  };
  return machine.headlines.length > 0 && el("div", { className: "cards" }, machine.headlines.map(card));
}
