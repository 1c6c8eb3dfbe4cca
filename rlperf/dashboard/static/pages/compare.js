// Two commits, releases or machines: the overall answer, and then case by case.

import { address } from "../address.js";
import { answer, groupTable, releasesLink, revisionText, standIn } from "../answer.js";
import { compareCommits } from "../comparison.js";
import { csvButton } from "../csv.js";
import { amount, aside, el, heading, notice, present, soft } from "../dom.js";
import { figureNotes, kindText, lossOrGain, plural, shortened, shownValue, sizeTexts, storedUnit, valueText } from "../format.js";
import { loadCommit } from "../loading.js";
import { Problem, findMachine, findRevision, revisionOf, site } from "../model.js";
import { PARTIAL, search } from "../search.js";
import { termsPlace } from "../terms.js";
import { caseLink, chooser, controls, machineChoices, searchBox, table } from "../widgets.js";

// A commit that only another machine has measured stays in the address, and `otherwise` is shown in its place.
function sideOf(machine, wanted, otherwise) {
  const found = wanted && findRevision(machine, wanted);
  if (wanted && !found && !site.machines.some((other) => findRevision(other, wanted))) throw new Problem(`There is no commit or tag “${wanted}” among those measured on ${machine.label}.`);
  return { machine, ...(found || revisionOf(otherwise)), lacks: !found && wanted };
}

function chosenSides({ options, machine }) {
  const other = options.other ? findMachine(options.other) : machine;
  const now = sideOf(other, options.new, other.commits.findLast(({ hash }) => machine.byHash.has(hash)) ?? other.commits.at(-1));
  const counterpart = other === machine ? machine.commits[Math.max(now.commit.index - 1, 0)] : machine.byHash.get(now.commit.hash);
  return [sideOf(machine, options.old, counterpart ?? machine.commits.at(-1)), now];
}

const verdictText = (row) => row.why ?? kindText(row);
const hasMoved = (row) => ["change", "unconfirmed"].includes(row.kind);
const standsOut = (row) => hasMoved(row) || row.kind === "failed" || row.output;

function cells([old, now], row) {
  const { one, kind } = row;
  const ratio = row.ratio && shownValue(row.now.value, one) / shownValue(row.old.value, one);
  const style = kind === "change" ? `figure ${lossOrGain(row)}` : kind === "failed" ? "loss" : "soft";
  return [
    [caseLink((row.now ? now : old).machine, one), one.benchmark.higher_is_better && aside("higher is better")],
    [el("span", { className: style }, verdictText(row)), hasMoved(row) && [" ", amount(`(${sizeTexts(row)[1]})`, "soft")], [row.accepted, row.output].map((text) => text && el("div", { className: "soft" }, text))],
    ...[row.old, row.now].map((figure) => figure && [amount(valueText(figure)), el("div", { className: "soft" }, figureNotes(figure).join(", "))]),
    ratio && amount(ratio < 0.1 || ratio >= 100 ? String(+ratio.toPrecision(3)) : ratio.toFixed(3), "soft"),
  ];
}

function csvRow([old, now], row) {
  const { one, ratio, difference, low, high, accepted, output } = row;
  const sides = { old_machine: old.machine.label, old_commit: old.commit.hash, new_machine: now.machine.label, new_commit: now.commit.hash };
  const values = { unit: storedUnit(one), old: row.old?.value, new: row.now?.value, ratio, ratio_low: ratio && low, ratio_high: ratio && high };
  return { one, columns: { ...sides, ...values, verdict: row.kind === "noise" ? "within the noise" : verdictText(row), paired: !!row.paired, difference, ...(!ratio && { difference_low: low, difference_high: high }), accepted, output } };
}

function sideControls(label, side, onMachine, onCommit) {
  const tags = side.machine.tags.map(({ name }) => [name, name]).reverse();
  const commits = side.machine.commits.map(({ short, subject }) => [short, `${short} ${shortened(subject)}`]).reverse();
  return controls(site.machines.length > 1 && chooser(`${label} machine`, machineChoices(), side.machine.id, onMachine), chooser(`${label} commit`, [...tags, ...commits], side.name, onCommit));
}

function caseList(state, sides, rows, to) {
  const { options } = state;
  const byCase = new Map(rows.map((row) => [row.one, row]));
  const matching = () => {
    const { found, isPartial } = search([...byCase.keys()], options.q, (one) => byCase.get(one).why);
    const isWanted = (row) => (!options.only || standsOut(row)) && (!options.group || row.one.benchmark.group === options.group);
    return { found: found.map((one) => byCase.get(one)).filter(isWanted), isPartial };
  };
  const [count, list] = [el("p", { className: "soft", role: "status" }), el("div")];
  const show = () => {
    const { found, isPartial } = matching();
    const changed = found.filter((row) => row.kind === "change").length;
    count.textContent = `${found.length < rows.length ? `${found.length.toLocaleString("en")} of ` : ""}${plural(rows.length, "case")} shown, of which ${changed} changed.${isPartial ? PARTIAL : ""}`;
    list.replaceChildren(...present([found.length ? table("Comparison", ["Case", "Change", "Old", "New", "New / old"], found, (row) => cells(sides, row)) : notice("No case matches.")]));
  };
  show();
  const groups = [...new Set([...rows.map((row) => row.one.benchmark.group), options.group].filter(Boolean))].sort();
  const across = sides[0].machine !== sides[1].machine;
  return [
    controls(
      searchBox(state, "Filter", show),
      groups.length > 1 && chooser("Group", [["", "All groups"], ...groups.map((group) => [group, group])], options.group ?? "", (group) => to({ group })),
      chooser("Show", [["", "All cases"], ["clear", "Changed or failed"]], options.only ?? "", (only) => to({ only })),
      csvButton(`compare ${sides.map(({ machine, name }) => `${across ? machine.label : ""} ${name}`).join(" ")}`, () => matching().found.map((row) => csvRow(sides, row))),
    ),
    count,
    el("div", { className: "cases" }, list),
    soft(
      across ? "A case differs if its two 99% intervals are apart." : "A change and its 99% interval are those of “What changed”, which are fitted to all the runs. So they can differ a little from the ratio of these two results.",
      " The last column divides the two figures beside it. The CSV has times in place of rates, as asv does.",
    ),
  ];
}

export async function compare(state) {
  const { options, machine } = state;
  const sides = chosenSides(state);
  const [old, now] = sides;
  const across = old.machine !== now.machine;
  const loaded = await Promise.all(sides.map((side) => loadCommit(side.machine, side.commit)));

  const to = (changed) => address("compare", machine, { ...options, ...changed });
  const pair = { old: old.name, new: now.name };
  const toMachines = (first, second) => address("compare", { id: first }, { ...options, other: first !== second && second });
  const head = [
    heading(across ? "Compare two machines" : "Compare two commits"),
    sideControls("Old", old, (id) => toMachines(id, now.machine.id), (name) => to({ ...pair, old: name })),
    sideControls("New", now, (id) => toMachines(old.machine.id, id), (name) => to({ new: name, old: across ? old.name : findRevision(machine, name).commit.index > old.commit.index && options.old })),
    !across && el("p", {}, releasesLink(machine)),
    sides.map((side) => [side.lacks && notice(`${side.lacks} was not measured on ${side.machine.label}, so ${side.name} is shown in its place.`), standIn(side.machine, side)]),
  ];
  if (!across && old.commit === now.commit) return [head, notice("Both sides are the same commit, so there is nothing to compare.")];

  const rows = compareCommits(loaded);
  const name = (side) => (across ? `${side.machine.label} at ${revisionText(side)}` : revisionText(side));
  const groups = groupTable(machine, rows, { ...options, ...pair });
  return [
    head,
    answer(
      loaded,
      `${options.group ? `The group ${options.group}, at ` : ""}${name(now)} against ${name(old)}`,
      rows.filter((row) => !options.group || row.one.benchmark.group === options.group),
      across && soft("Machines are not paired with each other. The intervals include how each one's speed varies from day to day.", old.commit.hash !== now.commit.hash && " The commits differ too."),
      !across && old.commit.index > now.commit.index && soft("The old side is the later commit, so each change runs backwards in time."),
    ),
    groups && el("details", { className: "groups", open: !options.group && !options.q }, el("summary", {}, "By group"), groups),
    caseList(state, sides, rows, to),
    termsPlace(),
  ];
}
