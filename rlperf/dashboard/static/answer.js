// The overall answer of a comparison, in words and as a table by group.

import { address } from "./address.js";
import { changedPackages, overall } from "./comparison.js";
import { amount, el, link, listed, soft } from "./dom.js";
import { factorText, lossOrGain, plural, sizeTexts } from "./format.js";
import { caseLink, commitLink, packagesNote, table } from "./widgets.js";

const A_TIME = { benchmark: { is_speed: true, higher_is_better: false } };
const speedText = (ratio) => (ratio === 1 ? "0%" : sizeTexts({ ratio, one: A_TIME })[0]);
const meanText = (mean) => amount(speedText(mean.ratio), mean.isClear ? lossOrGain({ ...mean, one: A_TIME }) : "soft");
const meanInterval = ({ low, high }) => (low > 1 ? [low, high] : [high, low]).map(speedText).join(" to ").replace(/ (\w+)(?= to .*\1)/, "");
const counted = (count, word, className) => amount(`${count.toLocaleString("en")} ${word}`, count ? className : "");

function tally({ faster, slower, better, worse, failed, mean, compared, unconfirmed, unaffected }) {
  const onlyOthers = compared > 0 && !mean && faster + slower === 0;
  return listed([
    (mean || faster + slower > 0) && [counted(faster, "faster", "gain"), ", ", counted(slower, "slower", "loss")],
    (better > 0 || onlyOthers) && counted(better, "better", "gain"),
    (worse > 0 || onlyOthers) && counted(worse, "worse", "loss"),
    failed > 0 && counted(failed, "failed", "loss"),
    unconfirmed > 0 && counted(unconfirmed, "unconfirmed"),
    unaffected > 0 && counted(unaffected, "unaffected"),
  ]);
}

// It has to be true when read alone, so it names the losses and the gaps that a mean would hide.
function verdict({ mean, compared, notCompared, faster, slower, better, worse, failed, outputs, unconfirmed, unaffected, hidden }) {
  const doubt = hidden?.typical > 1 ? `, though a typical case could hide a change of ${factorText(hidden.typical)}` : "";
  const quiet = !compared ? "no case could be compared" : unaffected === compared ? "no case is affected" : faster + slower + better + worse === 0 && `no ${unconfirmed ? "confirmed " : ""}change stands out`;
  const speed = quiet || (!mean ? "there is no mean speed" : mean.isClear ? [meanText(mean), " overall"] : `overall speed is between ${speedText(mean.high)} and ${speedText(mean.low)}`);
  const scope = compared > 0 && notCompared > 0 && `, in the ${mean && !quiet ? plural(mean.cases, "speed") : plural(compared, "case")} that could be compared`;
  const losses = [slower + worse > 0 && `${plural(slower + worse, "case")} got ${worse ? "worse" : "slower"}`, failed > 0 && `${plural(failed, "case")} failed`].filter(Boolean);
  return [speed, scope, quiet && doubt, losses.length > 0 && ["; ", el("span", { className: "loss" }, losses.join(", and "))], faster > 0 && !mean?.isClear && `; ${plural(faster, "case")} got faster`, outputs > 0 && "; an output changed", unconfirmed > 0 && `; ${plural(unconfirmed, "change")} unconfirmed`];
}

export function drawbacksNote(machine, commit) {
  const parts = Object.entries(machine.drawbacks[commit.index] ?? {}).map(([text, count]) => `${text} during ${plural(count, "case")}`);
  return parts.length > 0 && el("p", { className: "drawbacks" }, `When ${commit.short} was measured, the machine was ${parts.join(", and ")}. That slows both sides of a pair alike, but an unpaired time may be too slow.`);
}

// `sides` are the two loaded commits, `lead` says what they are, and `more` ends the box.
export function answer(sides, lead, rows, ...more) {
  const [all, { machine }] = [overall(rows), sides[1]];
  const backfills = ["old", "now"].map((side) => rows.some((row) => row.size && row[side].backfill));
  const { mean, hidden, compared, notCompared } = all;
  const noisiest = hidden && [caseLink(machine, hidden.noisiest.one), ` by ${factorText(hidden.noisiest.bound)}`];
  return el(
    "div",
    { className: "answer" },
    el("p", { className: "verdict" }, lead, ": ", verdict(all)),
    rows.length > 0 && el("p", {}, plural(compared, "case"), " compared", compared + all.failed > 0 && [": ", tally(all)], ".", notCompared > 0 && ` ${plural(notCompared, "case")} could not be compared.`),
    soft(
      mean && all.unaffected < compared && `The geometric mean of ${plural(mean.cases, "speed")} is ${speedText(mean.ratio)} (99% interval: ${meanInterval(mean)}). `,
      hidden && ["Changes can hide in the noise: ", hidden.cases > 1 ? [`a typical one of the ${hidden.cases < compared ? "other " : ""}cases could have changed by ${factorText(hidden.typical)}, and `, noisiest] : [caseLink(machine, hidden.noisiest.one), ` could have changed by ${factorText(hidden.typical)}`], ". "],
    ),
    all.outputs > 0 && el("p", {}, `The output of ${plural(all.outputs, "case")} changed in between, so the two sides may not do the same work.`),
    packagesNote("Packages, from old to new", changedPackages(sides)),
    sides.map((side) => drawbacksNote(side.machine, side.commit)),
    sides.map(({ commit }, at) => backfills[at] && soft(`${commit.short} is a backfill, so its packages are not those that it had at the time.`)),
    more,
  );
}

// `options` open the same comparison in Compare.
export function groupTable(machine, rows, options) {
  const groups = [...Map.groupBy(rows, (row) => row.one.benchmark.group)].sort(([a], [b]) => a.localeCompare(b));
  const rowOf = ([group, own]) => {
    const all = overall(own);
    return [
      link(address("compare", machine, { ...options, group, q: "" }), group),
      all.mean && [meanText(all.mean), el("div", { className: "soft" }, meanInterval(all.mean))],
      [tally(all), el("div", { className: "soft" }, own.length > all.compared && `${all.compared} of `, `${own.length} compared`, all.hidden && `; a typical one could hide ${factorText(all.hidden.typical)}`)],
    ];
  };
  return groups.length > 1 && rows.some((row) => row.size) && table(`By group, on ${machine.label}`, ["Group", "Geometric mean", "Cases"], groups, rowOf);
}

// A tag whose own commit was not measured must not seem to have been.
export const revisionText = ({ name, commit, behind }) => (behind ? `${commit.short} (before ${name})` : name);

export function standIn(machine, { name, commit, behind }) {
  return behind > 0 && soft(`${name} itself was not measured. `, commitLink(machine, commit), `, ${plural(behind, "commit")} before it, stands in for it.`);
}

export function releasesLink(machine) {
  const latest = machine.tags.findLast((tag) => tag.is_release);
  const previous = machine.tags.findLast((tag) => tag.is_release && tag.commit !== latest.commit);
  return previous && link(address("compare", machine, { old: previous.name, new: latest.name }), `Compare ${latest.name} with ${previous.name}`);
}
