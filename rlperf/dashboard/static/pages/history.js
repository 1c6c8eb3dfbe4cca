// One case's history.

import { address, commitAddress } from "../address.js";
import { chart, chartPoint, hidingIn, labelledAxis } from "../chart.js";
import { csvButton, figureRow } from "../csv.js";
import { amount, aside, el, heading, link, listed, notice, soft } from "../dom.js";
import { changeNotes, changeSize, entryTitle, outputText } from "../entries.js";
import { dateText, figureNotes, packageText, shortened, shownEnds, sizeTexts } from "../format.js";
import { chartOptions, plottedCases } from "../lines.js";
import { loadCase, loadScript } from "../loading.js";
import { Problem, allCases, site } from "../model.js";
import { termsPlace } from "../terms.js";
import { chooser, commitLink, controls, machineChooser, result, table } from "../widgets.js";

const SPANS = [20, 100, 500];

function stepText(kind, change) {
  const where = kind === "commit" ? `with “${change.commit.subject}”` : `since ${change.since.short}`;
  return [`${sizeTexts(change)[0]} ${where}`, !change.confirmed && "unconfirmed", change.accepted && `accepted: ${change.accepted}`].filter(Boolean).join(", ");
}

// What happened to the case and to its measuring, by commit.
function eventsOf(machine, data, entries) {
  const firsts = [...Map.groupBy(data.figures, (figure) => figure.series).values()].map(([figure]) => figure);
  const seriesText = (figure) => (figure === firsts.find(({ paired }) => paired) ? "pairing begins" : "another series begins, on a level of its own");
  const found = [
    ...entries.flatMap(({ kind, commit, changes }) => changes.map((change) => ({ commit: commit.index, text: stepText(kind, change) }))),
    ...machine.events.map(({ commit, packages }) => ({ commit, text: packages.map(packageText).join(", ") })),
    ...data.new_baselines.map((commit) => ({ commit, text: "the baseline was replaced, and the series goes on" })),
    ...firsts.slice(1).filter(({ paired }) => paired).map((figure) => ({ commit: figure.commit.index, text: seriesText(figure) })),
    ...Object.entries(data.drawbacks).map(([commit, text]) => ({ commit: +commit, text: `the machine was ${text}` })),
    ...data.failures.map(({ commit, cause }) => ({ commit, text: `it failed${cause && `: ${cause}`}` })),
    ...entries.filter(({ outputs }) => outputs.length).map(({ commit }) => ({ commit: commit.index, text: "its output changed" })),
  ];
  const byCommit = Map.groupBy(found.sort((a, b) => a.commit - b.commit), ({ commit }) => machine.commits[commit]);
  return [...byCommit].map(([commit, own]) => ({ commit, text: own.map(({ text }) => text).join("; ") }));
}

// Tags go first. One that was not measured lies just after the last commit that was.
function commitAxis(machine, first, last) {
  const margin = Math.max(0.5, (last - first) / 60);
  const tags = machine.tags.map(({ name, commit, behind }) => ({ value: commit.index + (behind ? 0.5 : 0), text: shortened(name) }));
  const commits = machine.commits.map(({ index, short }) => ({ value: index, text: short }));
  const labels = [...commits, ...tags].filter(({ value }) => value >= first && value <= last + 0.5).reverse();
  return labelledAxis(labels, { min: first - margin, max: last + margin, grid: { display: false } });
}

function historyChart(state, one, figures, events) {
  const { machine } = state;
  const point = (figure) => ({
    ...chartPoint(figure.commit.index, figure),
    noise: figure.paired && shownEnds([figure.noiseLow, figure.noiseHigh], one),
    commit: figure.commit,
    isCopy: figure.isCopy,
    title: [figure.commit.short, ...figure.commit.tags, shortened(figure.commit.subject)].join(" "),
  });
  const lines = [...Map.groupBy(figures, (figure) => figure.series).values()].map((members) => {
    const [{ paired, isOtherSeries }] = members;
    const unpaired = one.benchmark.is_speed ? { name: "unpaired", colour: "line-1", hollow: true, shape: "rectRot", joined: false } : { name: "as measured", colour: "line-1" };
    const style = !paired ? unpaired : isOtherSeries ? { name: "another series", colour: "soft", shape: "triangle" } : { name: "paired", colour: "line-0" };
    return { ...style, points: members.map(point) };
  });
  const x = commitAxis(machine, figures[0].commit.index, Math.max(figures.at(-1).commit.index, events.at(-1)?.commit.index ?? 0));
  const heights = lines.flatMap((line) => line.points.map(({ y }) => y)).filter(Number.isFinite);
  const [least, most] = [Math.min(...heights), Math.max(...heights)];
  const y = { suggestedMin: least - 0.05 * Math.abs(least), suggestedMax: most + 0.05 * Math.abs(most) };
  const picked = el("div", { role: "status" });
  // A finger has no way to hover, so its first touch only names the commit.
  const onPick = ({ commit, text }, event) => (event.pointerType === "touch" ? picked.replaceChildren(el("p", {}, commitLink(machine, commit), ` ${commit.subject}: ${text}`)) : location.assign(commitAddress(machine, commit)));
  const marked = events.map(({ commit }) => commit.index);
  return [
    chart({ description: `The history of ${one.name}`, lines, x, y, one, hiding: hidingIn(state), events: marked, onPick }),
    picked,
    soft(
      "Bars are 99% intervals, with an arrow where they go beyond the chart. A point leads to its commit.",
      figures.some(({ isCopy }) => isCopy) && " A small point with no bar is copied.",
      figures.some(({ paired }) => paired) && " A paired point's dark bar leaves out the error that its whole series shares, so it is the one to compare commits by.",
      figures.some(({ isOtherSeries }) => isOtherSeries) && " Another series rests on another level, and cannot be compared with the current one.",
    ),
    events.length > 0 && el("ol", { className: "events", ariaLabel: "Marked on the chart" }, events.map(({ commit, text }) => el("li", {}, commitLink(machine, commit), ` ${text}`))),
  ];
}

function changeItems(machine, entries) {
  return entries.flatMap((entry) => [
    ...entry.changes.map((change) => [changeSize(change), aside(changeNotes(change).join(", ")), change.accepted && el("div", {}, `Accepted: ${change.accepted}`)]),
    ...entry.outputs.map((output) => `The output ${outputText(output)}.`),
  ].map((what) => el("li", {}, el("div", {}, entryTitle(machine, entry)), what)));
}

export async function caseHistory(state) {
  const { machine, options } = state;
  const one = allCases.find((candidate) => candidate.name === options.case);
  if (!one) throw new Problem(`This suite has no such case as “${options.case ?? ""}”. It may have been renamed or removed.`);
  const [{ benchmark }, latest, missing] = [one, machine.latest.get(one), machine.missing.get(one)];
  const links = [
    benchmark.cases.length > 1 && link(address("benchmarks", machine, { name: benchmark.name }), "Its other cases"),
    plottedCases.includes(one) && link(address("scaling", machine, chartOptions(one)), "Its scaling chart"),
    link(`asv.html#${benchmark.asv_name}`, "In asv's pages"),
  ];
  const head = [heading(one.name), el("p", {}, benchmark.summary, benchmark.env && ` The env is ${benchmark.env}.`, benchmark.higher_is_better && " Higher is better."), soft(`On ${machine.label}. `, listed(links, " · "))];
  if (!latest) return [head, controls(machineChooser(state)), notice(`There is no result: ${missing?.text ?? "not measured"}.`)];

  if (!site.install_for_charts) loadScript("chart-library").catch(() => {}); // beside the data; the chart reports a failure
  const data = await loadCase(machine, one);
  const own = (items) => items.filter((item) => item.one === one);
  const entries = machine.entries.map((entry) => ({ ...entry, changes: own(entry.changes), outputs: own(entry.outputs) }));
  const spans = SPANS.filter((span) => span < data.figures.length).map((span) => [String(span), `The last ${span}`]);
  const figures = data.figures.slice(-Math.max(+options.last || 0, 0)).map((figure) => ({ ...figure, isOtherSeries: figure.paired && figure.series !== data.current_series }));
  const end = Math.max(figures.at(-1).commit.index, data.failures.at(-1)?.commit ?? 0);
  const events = eventsOf(machine, data, entries).filter(({ commit }) => commit.index > figures[0].commit.index && commit.index <= end);
  const changes = changeItems(machine, entries);
  const notesOf = (figure) => [figure.isOtherSeries && "another series", data.drawbacks[figure.commit.index]].filter(Boolean);
  const rowOf = (figure) => [[commitLink(machine, figure.commit), ` ${figure.commit.subject}`], [result(figure), aside([...figureNotes(figure), ...notesOf(figure)].join(", "))], amount(dateText(figure.commit.date))];
  return [
    head,
    controls(
      machineChooser(state),
      spans.length > 0 && chooser("Commits", [["", "All"], ...spans], options.last ?? "", (last) => address("history", machine, { ...options, last })),
      csvButton(`${one.name} ${machine.label}`, () => figures.map((figure) => figureRow(machine, one, figure, notesOf(figure)))),
    ),
    missing && notice(`The last try ${missing.failed ? "" : "was "}${missing.text}.`),
    latest.remark && notice(`The latest result has a remark: ${latest.remark}.`),
    figures.length > 1 ? historyChart(state, one, figures, events) : notice("Measured at one commit only, so there is no history yet."),
    termsPlace(),
    changes.length > 0 && [el("h3", {}, "Changes"), el("ul", { className: "changes" }, changes)],
    table("Results", ["Commit", "Result", "Date"], figures.toReversed(), rowOf, 30),
  ];
}
