// The front page: for each machine, the overall answer, the envs, and what changed.

import { address } from "../address.js";
import { answer, drawbacksNote, groupTable, releasesLink, revisionText, standIn } from "../answer.js";
import { casesWithLossLeftOut, compareCommits } from "../comparison.js";
import { el, heading, link, listed, notice, soft } from "../dom.js";
import { changeList } from "../entries.js";
import { dateText, plural } from "../format.js";
import { envTable, headlineCards } from "../headlines.js";
import { loadCommit } from "../loading.js";
import { caseNamed, findRevision, revisionOf, settingsOf, site } from "../model.js";
import { termsPlace } from "../terms.js";
import { caseLink, commitLink, oneOrAll, oneOrAllChooser } from "../widgets.js";

const MOST_FAILURES = 3;
const MOST_ENTRIES = 5;

function failures(machine) {
  const all = machine.change_list.failures;
  const item = ({ case: name, commit, cause }) => el("li", {}, caseLink(machine, caseNamed(name)), " at ", commitLink(machine, machine.byHash.get(commit)), cause && `: ${cause}`);
  const count = link(address("benchmarks", machine, { q: "failed" }), el("span", { className: "loss" }, `${plural(all.length, "case")} failed`));
  return all.length > 0 && el("div", { className: "notice failures" }, count, " at the last try.", el("ul", {}, all.slice(0, MOST_FAILURES).map(item)));
}

function skips(machine) {
  const reasons = Map.groupBy([...machine.missing.values()].filter(({ failed }) => !failed), ({ text }) => text);
  return [...reasons].map(([text, { length }]) => soft(link(address("benchmarks", machine, { q: text }), plural(length, "case")), ` ${text}.`));
}

// The page chose the two commits, so it has to say what that choice leaves out.
function leftOut(machine, base, rows) {
  const losses = casesWithLossLeftOut(machine, base.commit, rows).size;
  const others = rows.filter((row) => row.kind === "not compared");
  const [reason] = [...Map.groupBy(others, ({ why }) => why)].sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
  return [
    losses > 0 && el("p", {}, el("span", { className: "loss" }, `This comparison leaves out a loss in ${plural(losses, "case")}`), ", which has not been undone or accepted. See “What changed”."),
    others.length > rows.length / 2 && el("p", {}, `Most cases are left out. The most common reason is “${reason}”.`),
  ];
}

// Of several machines, only the first gets more than its answer.
async function machineSection(machine, place) {
  const { cpu, num_cpu, ram } = machine.hardware;
  const [base, newest] = [machine.last_release ? findRevision(machine, machine.last_release) : revisionOf(machine.commits[machine.first_comparable]), machine.commits.at(-1)];
  const since = machine.last_release ? revisionText(base) : `the first ${machine.first_comparable ? "comparable" : "measured"} commit, ${base.name}`;
  const pair = { old: base.name, new: newest.short };
  const sides = base.commit !== newest && (await Promise.all([base.commit, newest].map((commit) => loadCommit(machine, commit))));
  const rows = sides && compareCommits(sides);
  const links = el("p", {}, listed([link(address("changes", machine), "What changed"), link(address("compare", machine, pair), "Compare case by case"), releasesLink(machine)], " · "));
  const groups = rows && groupTable(machine, rows, pair);
  const brief = [
    heading(machine.label),
    soft("At ", commitLink(machine, newest), `, of ${dateText(newest.date)}. There are results of ${plural(machine.commits.length, "commit")}.`),
    rows ? answer(sides, `Since ${since}`, rows, leftOut(machine, base, rows), standIn(machine, base), links) : [notice("Only one commit has been measured, so there is nothing to compare yet."), drawbacksNote(machine, newest)],
    failures(machine),
  ];
  if (place) return el("section", {}, brief, el("p", {}, link(address("overview", machine), "This machine's figures")));
  return el(
    "section",
    {},
    brief,
    envTable(machine, base.commit),
    headlineCards(machine, base.commit),
    machine.envs.length + machine.headlines.length > 0 && soft("Under each figure is its 99% interval.", rows && ` Then come its latest results, and its change since ${revisionText(base)}. “Within ±3%” means that no change stands out, though one of that size could hide.`),
    rows && el("div", { className: "columns" }, el("div", {}, el("h3", {}, "What changed"), changeList(machine, MOST_ENTRIES)), groups && el("div", {}, el("h3", {}, `By group, since ${revisionText(base)}`), groups)),
    soft(`${cpu}, ${num_cpu} cores, ${ram}. ${[machine.system, ...settingsOf(machine)].join(", ")}.`),
    skips(machine),
  );
}

export async function overview(state) {
  return [
    oneOrAllChooser(state),
    await Promise.all(oneOrAll(state).map(machineSection)),
    termsPlace(),
    site.off_branch > 0 && soft(`Left out: ${plural(site.off_branch, "measured commit")} not on the branch, such as one that was amended.`),
    site.unread.length > 0 && soft(`Left out, as damaged or foreign: ${site.unread.join(", ")}.`),
    site.install_for_charts && soft("This site has no charts. To get them, run ", el("code", {}, site.install_for_charts), " and publish again."),
  ];
}
