// The list of changes.

import { address } from "./address.js";
import { csvButton } from "./csv.js";
import { amount, aside, el, link, listed, notice, soft } from "./dom.js";
import { dateText, directionText, isLoss, lossOrGain, packageText, plural, sizeTexts } from "./format.js";
import { site } from "./model.js";
import { caseLink, commitLink, controls, packagesNote } from "./widgets.js";

const MOST_OPEN_CASES = 10;
const MOST_GROUPS = 8;
const MOST_OPEN_OUTPUTS = 3;

const styleOf = (change) => (change.confirmed && change.undone !== "fully" ? lossOrGain(change) : "");

export function changeSize(change) {
  const [size, interval] = sizeTexts(change);
  return [amount(size, styleOf(change)), " ", amount(`(${interval})`, "soft")];
}

export function changeNotes({ one, paired, confirmed, runs_after, accepted, undone }) {
  const support = !confirmed && (runs_after === 1 ? "rests on one run" : "rests on one run before it");
  return [!paired && one.benchmark.is_speed && "unpaired", support, accepted && "accepted", undone && `${undone} undone later`].filter(Boolean);
}

export const outputText = ({ verdict, note }) => `${verdict === "differs" ? "" : "is "}${verdict}: ${note}`;

export function entryTitle(machine, { kind, since, commit, commits }) {
  if (kind === "commit") return [commitLink(machine, commit), ` ${commit.subject}`];
  const range = [commitLink(machine, since), " .. ", commitLink(machine, commit), commits && ` (${plural(commits, "commit")})`];
  return [kind === "creep" ? "A slow creep, over about " : "Somewhere in ", range];
}

function changeRow(machine, change, text, said = []) {
  const notes = changeNotes(change).filter((note) => !said.includes(note));
  return el("div", { className: "change" }, el("span", {}, caseLink(machine, change.one, text), aside(notes.join(", "))), el("span", {}, changeSize(change)));
}

// One benchmark's cases that moved the same way, the largest change first.
function changeGroup(machine, entry, changes) {
  if (changes.length === 1) return changeRow(machine, changes[0]);
  const [largest, { benchmark }] = [changes[0], changes[0].one];
  const shared = changeNotes(largest).filter((note) => changes.every((change) => changeNotes(change).includes(note)));
  const about = [`${changes.length} of ${plural(entry.measured[benchmark.asv_name], "measured case")}`, ...shared].join(", ");
  const [most, least] = [largest, changes.at(-1)].map((change) => sizeTexts(change)[0]);
  const sizes = most === least ? most : `${least.replace(` ${directionText(largest)}`, "")} to ${most}`;
  const line = el("span", { className: "change" }, el("span", {}, benchmark.name, aside(about)), amount(sizes, styleOf(largest)));
  const group = el("details", { open: entry.changes.length <= MOST_OPEN_CASES }, el("summary", {}, line));
  group.ontoggle = () => group.open && group.children.length === 1 && group.append(...changes.map((change) => changeRow(machine, change, change.one.detail, shared)));
  group.ontoggle();
  return group;
}

function acceptedNotes(changes) {
  const byReason = Map.groupBy(changes.filter((change) => change.accepted), (change) => change.accepted);
  return [...byReason].map(([reason, { length }]) => el("p", {}, el("b", {}, length < changes.length ? `Accepted for ${plural(length, "case")}: ` : "Accepted: "), reason));
}

function outputNotes(machine, outputs) {
  const rows = outputs.map((output) => el("li", {}, caseLink(machine, output.one), ` ${outputText(output)}.`));
  const rest = rows.length > MOST_OPEN_OUTPUTS + 1 ? rows.splice(MOST_OPEN_OUTPUTS) : [];
  return [
    el("ul", { className: "outputs" }, rows),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more whose output changed`), el("ul", { className: "outputs" }, rest)),
    soft("Results from before and after a change of output may not be comparable. If an env changed on purpose, raise the version in its id."),
  ];
}

function entryCard(machine, entry) {
  const { changes, outputs, commit, since } = entry;
  const groups = [...Map.groupBy(changes, (change) => [change.benchmark, change.verdict, change.one.unit, !change.ratio].join()).values()].map((group) => changeGroup(machine, entry, group));
  const rest = groups.length > MOST_GROUPS + 1 ? groups.splice(MOST_GROUPS) : [];
  const tally = [...Map.groupBy(changes, (change) => (change.one.benchmark.is_speed ? change.verdict : isLoss(change) ? "worse" : "better"))];
  const facts = [
    ...tally.map(([word, own]) => el("b", { className: own.map(styleOf).find(Boolean) ?? "" }, `${plural(own.length, "case")} ${word}`)),
    outputs.length > 0 && el("b", {}, `the output of ${plural(outputs.length, "case")} changed`),
    dateText(commit.date),
    entry.backfill && "backfill",
    link(address("compare", machine, { old: since.short, new: commit.short }), "compare all cases"),
  ];
  const unmeasured = entry.commits ? "These cases were not measured at the commits in between." : "This clone cannot tell what lies in between.";
  return el(
    "article",
    { className: `entry ${changes.some((change) => styleOf(change) === "loss") ? "with-loss" : changes.some(styleOf) && !outputs.length ? "with-gain" : ""}` },
    el("h4", {}, entryTitle(machine, entry)),
    soft(listed(facts, " · ")),
    packagesNote("Changed with it", entry.packages),
    groups,
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more, with smaller changes`), rest),
    acceptedNotes(changes),
    !entry.sure && soft("The noise leaves the commit in doubt: it may be one just before or after."),
    outputs.length > 0 && outputNotes(machine, outputs),
    entry.commands.length > 0 && [soft(`${unmeasured} To find the commit:`), entry.commands.map((command) => el("pre", {}, el("code", {}, command)))],
  );
}

// What the list can speak for.
function coverage(machine) {
  const { unlisted, stale, not_compared, series_starts } = machine.change_list;
  const [paired, unpaired] = [site.margins.paired, site.margins.unpaired].map((margin) => `${Math.round(100 * (margin - 1))}%`);
  const starts = Object.entries(series_starts).map(([hash, cases]) => [commitLink(machine, machine.byHash.get(hash)), ` (${plural(cases, "case")})`]);
  return soft(
    unlisted && [
      `A change is listed if it stands out from its case's noise, and is at least ${paired} (${unpaired} if unpaired) or its benchmark's own threshold. `,
      "Later runs bring smaller ones out. ",
      not_compared > 0 && `With no two results to compare: ${plural(not_compared, "case")}. `,
    ],
    stale > 0 && `Not measured at the latest commit: ${plural(stale, "case")}. `,
    starts.length > 0 && ["Not compared with earlier results, since a new series starts there: ", listed(starts), "."],
  );
}

function csvRows(machine, entries) {
  return entries.flatMap(({ commit, since, kind, packages, changes, outputs }) => {
    const where = { machine: machine.label, commit: commit.hash, date: dateText(commit.date), subject: commit.subject, since: kind === "commit" ? "" : since.hash, shape_of_change: kind === "creep" ? "creep" : "step" };
    const row = ({ one, ratio, low, high, paired, difference, accepted, undone, runs_before, runs_after, confirmed }, change, loss, output) => ({ one, columns: { ...where, change, ratio, low, high, paired, packages: packages.map(packageText).join("; "), difference, loss, accepted, output, undone, runs_before, runs_after, confirmed } });
    return [...changes.map((change) => row(change, directionText(change), isLoss(change))), ...outputs.map((output) => row(output, "output", undefined, `${output.verdict}: ${output.note}`))];
  });
}

// The newest `most` entries; and apart from them, the changes that rest on one measurement.
export function changeList(machine, most) {
  const { compared } = machine.change_list;
  const part = (isConfirmed) => machine.entries
    .map((entry) => ({ ...entry, changes: entry.changes.filter(({ confirmed }) => confirmed === isConfirmed), outputs: isConfirmed ? entry.outputs : [] }))
    .filter(({ changes, outputs }) => changes.length + outputs.length);
  const [sure, doubtful] = [part(true), part(false)];
  const cards = (entries) => [
    entries.slice(0, most).map((entry) => entryCard(machine, entry)),
    entries.length > most && el("p", {}, link(address("changes", machine, { all: "yes" }), `All ${entries.length} entries`)),
  ];
  const none = compared ? `No ${doubtful.length ? "confirmed " : ""}change stands out from the noise, in ${plural(compared, "case")} over ${plural(machine.commits.length, "commit")}.` : "No case has two results that can be compared yet.";
  return [
    coverage(machine),
    sure.length ? cards(sure) : notice(none),
    doubtful.length > 0 && el("div", { className: "unconfirmed" }, el("h3", {}, "Unconfirmed"), soft("Each of these rests on one measurement, so it may be chance."), cards(doubtful)),
    machine.entries.length > 0 && controls(csvButton(`changes ${machine.label}`, () => csvRows(machine, machine.entries))),
  ];
}
