// Rates over env counts and sizes, with each way of doing the work as a line.

import { address, historyAddress } from "../address.js";
import { chart, chartPoint, hidingIn, labelledAxis } from "../chart.js";
import { csvButton, latestRow } from "../csv.js";
import { amount, el, heading, link, listed, notice, soft } from "../dom.js";
import { intervalText, shownUnit, shownValue, valueText } from "../format.js";
import { crossovers, facetsOf, lineName, linePoints, lineStyles, optionName, optionsFor, plottedCases, sizeText } from "../lines.js";
import { Problem } from "../model.js";
import { termsPlace } from "../terms.js";
import { chooser, commitLink, controls, machineChooser, table } from "../widgets.js";

// Round values for a logarithmic axis, as many as suit its span.
function roundTicks(axis, unit) {
  const decades = Math.log10(axis.max / axis.min);
  const [base, between] = unit === "bytes" ? [4, [2]] : [10, [2, 5]];
  const powers = Array.from({ length: 2 * Math.ceil(decades) + 2 }, (_, n) => base ** (Math.floor(Math.log(axis.min) / Math.log(base)) + n));
  const values = powers.flatMap((power) => [1, ...(decades > 3 ? [] : between)].map((times) => times * power));
  axis.ticks = values.filter((value) => value >= axis.min && value <= axis.max).map((value) => ({ value }));
}

function scalingChart({ title, lines, marks, sizes, one, hiding }) {
  const [styleOf, { axis }] = [lineStyles(), one.benchmark];
  const drawn = lines.flatMap(({ name, points }) => {
    const part = (joined) => points.filter((p) => p.joined === joined).map((p) => ({ ...chartPoint(p.x, p), title: `${name}, ${sizeText([p.x], axis)}` }));
    const loose = { name, ...styleOf(name), points: part(false), joined: false, hollow: true, listed: false };
    return [{ name, ...styleOf(name), points: part(true) }, ...(loose.points.length ? [loose] : [])];
  });
  if (marks.length) drawn.push({ name: "crossover", colour: "ink", shape: "crossRot", joined: false, points: marks.map(({ x, value, text }) => ({ x, y: shownValue(value, one), title: "crossover", text })) });
  const labels = [sizes.at(-1), ...sizes.slice(0, -1)].map((value) => ({ value, text: value.toLocaleString("en") }));
  const x = labelledAxis(labels, { type: "logarithmic", title: { display: true, text: axis }, min: sizes[0] / 1.15, max: sizes.at(-1) * 1.15 });
  const heights = drawn.flatMap((line) => line.points.map((p) => p.y)).filter((height) => height > 0 && height < Infinity);
  const [min, max] = [Math.min(...heights) / 1.3, Math.max(...heights) * 1.3];
  const y = max / min < 5 ? { suggestedMin: min, suggestedMax: max } : { type: "logarithmic", min, max, afterBuildTicks: (built) => roundTicks(built, one.unit) };
  return chart({ description: `${title}, over ${axis}`, lines: drawn, x, y, one, hiding });
}

function scalingTable(machine, { lines, sizes, one }) {
  const cell = (point) => point && [link(historyAddress(machine, point.one), amount(valueText(point))), el("span", { className: "soft below" }, " ", intervalText(point), machine.missing.has(point.one) ? " (it no longer runs)" : !point.joined && " (off the line)")];
  const rowOf = (size) => [amount(size.toLocaleString("en")), ...lines.map((line) => cell(line.points.find((point) => point.x === size)))];
  return table("The chart's figures", [one.benchmark.axis, ...lines.map((line) => line.name)], sizes, rowOf);
}

function sourceNotes(machine, { lines }) {
  const points = lines.flatMap((line) => line.points);
  const commits = [...new Set(points.map((point) => point.commit))].sort((a, b) => a.index - b.index);
  return soft(
    "Each case's latest result, at ",
    listed(commits.map((commit) => commitLink(machine, commit))),
    ". Bars are 99% intervals.",
    points.some((point) => point.paired) && " A paired line is drawn at the machine's full speed.",
    points.some((point) => !point.joined) && " A hollow point is left off its line: it is unpaired and from another run, or its case no longer runs.",
  );
}

// A menu for each parameter that the chart is not over, and the value that is chosen in it.
function chosenFacets(family, options) {
  const facets = new Map();
  for (const [name, value] of family.flatMap(facetsOf)) facets.set(name, (facets.get(name) ?? new Set()).add(value));
  const chosen = new Map([...facets].map(([name, values]) => [name, options[optionName(name)] ?? [...values][0]]));
  for (const [name, values] of facets) if (!values.has(chosen.get(name))) throw new Problem(`This chart has no ${name} “${chosen.get(name)}”. It has: ${[...values].join("; ")}.`);
  return { facets, chosen };
}

export function scaling(state) {
  const { machine, options } = state;
  const titles = [...new Set(plottedCases.map((one) => one.benchmark.chart))].sort();
  if (!titles.length) return [heading("Scaling"), notice("No benchmark in this suite runs over sizes or env counts.")];
  const title = options.chart ?? titles.find((one) => one === "Vector env step") ?? titles[0];
  if (!titles.includes(title)) throw new Problem(`There is no chart “${title}”. This site has: ${titles.join("; ")}.`);
  const family = plottedCases.filter((one) => one.benchmark.chart === title);
  const { facets, chosen } = chosenFacets(family, options);
  const cases = family.filter((one) => facetsOf(one).every(([name, value]) => chosen.get(name) === value));

  const everyLine = [...Map.groupBy(cases, lineName)].map(([name, members]) => ({ name, reason: members.map((one) => machine.missing.get(one)?.text).find(Boolean), points: linePoints(machine, members) }));
  const [lines, one, hiding] = [everyLine.filter((line) => line.points.length), cases[0] ?? family[0], hidingIn(state)];
  const visible = lines.filter((line) => !hiding.names.includes(line.name));
  const sizes = [...new Set(lines.flatMap((line) => line.points.map((point) => point.x)))].sort((a, b) => a - b);
  const plot = { title, lines, sizes, one, hiding, marks: crossovers(visible, one.benchmark) };
  const pairs = (values) => [...values].map((value) => [value, value]);
  return [
    heading(`Scaling: ${title}`),
    [...new Set(cases.map(({ benchmark }) => benchmark))].map(({ label, summary }, _, all) => el("p", {}, all.length > 1 && label && el("b", {}, `${label}: `), summary)),
    soft(`On ${machine.label}. A line gives ${shownUnit(one)}, by ${one.benchmark.axis}.`, one.benchmark.env && ` The env is ${one.benchmark.env}.`),
    controls(
      chooser("Chart", pairs(titles), title, (value) => address("scaling", machine, { chart: value })),
      [...facets].map(([name, values]) => chooser(name, pairs(values), chosen.get(name), (value) => address("scaling", machine, { ...options, ...optionsFor(title, new Map(chosen).set(name, value)) }))),
      machineChooser(state),
      csvButton(`${title} ${[...chosen.values()].join(" ")} ${machine.label}`, () => cases.map((each) => latestRow(machine, each))),
    ),
    lines.length ? [scalingChart(plot), sourceNotes(machine, plot)] : notice("Nothing on this chart has been measured on this machine."),
    lines.length > 0 && lines.every(({ points }) => points.length === 1) && soft(`For lines, add more values of ${one.benchmark.axis} to the benchmarks' grids.`),
    termsPlace(),
    plot.marks.map((mark) => el("p", { className: "crossover" }, `✕ ${mark.text}.`)),
    visible.length > 1 && !plot.marks.length && soft("No crossover is marked. One is, only where two lines share sizes on both sides of it, and each is clearly ahead on its side."),
    lines.length > 0 && scalingTable(machine, plot),
    everyLine.filter((line) => line.reason || !line.points.length).map((line) => soft(`${line.name}${line.points.length ? ", in part" : ""}: ${line.reason ?? "not measured"}.`)),
  ];
}
