// The overall answer of a comparison, in words and as a table by group.

import { address } from "rlperf/address.js";
import { overall } from "rlperf/comparison.js";
import { amount, el, link, listed, soft } from "rlperf/dom.js";
import { factorText, lossOrGain, plural, sizeTexts } from "rlperf/format.js";
import { caseLink, commitLink, table } from "rlperf/widgets.js";

const A_TIME = { benchmark: { is_speed: true, higher_is_better: false } };
const speedText = (ratio) => (ratio === 1 ? "0%" : sizeTexts({ ratio, one: A_TIME })[0]);
const isClear = ({ low, high }) => low > 1 || high < 1;
const meanText = (mean) => amount(speedText(mean.ratio), isClear(mean) ? lossOrGain({ ...mean, one: A_TIME }) : "");
const meanInterval = ({ low, high }) => `${speedText(high)} to ${speedText(low)}`;
const counted = (count, word, className) => amount(`${count.toLocaleString("en")} ${word}`, count ? className : "");

function tally({ faster, slower, better, worse, failed, mean }) {
  return listed([
    (mean || faster + slower > 0) && [counted(faster, "faster", "gain"), ", ", counted(slower, "slower", "loss")],
    (better > 0 || !mean) && counted(better, "better", "gain"),
    (worse > 0 || !mean) && counted(worse, "worse", "loss"),
    failed > 0 && counted(failed, "failed", "loss"),
  ]);
}

function verdict({ mean, compared }) {
  if (!mean) return compared ? "no speed could be compared" : "no case could be compared";
  return isClear(mean) ? [meanText(mean), " overall"] : "no clear change in overall speed";
}

// `lead` says what is compared, and `more` ends the box.
export function answer(machine, lead, rows, ...more) {
  const all = overall(rows);
  const { mean, hidden, compared, notCompared } = all;
  const noisiest = hidden && [caseLink(machine, hidden.noisiest.one), ` by ${factorText(hidden.noisiest.bound)}`];
  return el(
    "div",
    { className: "answer" },
    el("p", { className: "verdict" }, lead, ": ", verdict(all)),
    rows.length > 0 && el("p", {}, plural(compared, "case"), " compared", compared + all.failed > 0 && [": ", tally(all)], ".", notCompared > 0 && ` ${plural(notCompared, "case")} could not be compared.`),
    soft(
      mean && `The geometric mean of ${plural(mean.cases, "speed")} is ${speedText(mean.ratio)} (99% interval: ${meanInterval(mean)}). `,
      hidden && ["Changes can hide in the noise: ", hidden.cases > 1 ? [`a typical one of the ${hidden.cases < compared ? "other " : ""}cases could have changed by ${factorText(hidden.typical)}, and `, noisiest] : [caseLink(machine, hidden.noisiest.one), ` could have changed by ${factorText(hidden.typical)}`], ". "],
      compared >= 50 && "By chance alone, up to 1 case in 100 counts as changed.",
    ),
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
      all.mean && [meanText(all.mean), " ", el("span", { className: "soft" }, meanInterval(all.mean))],
      [own.length > all.compared && `${all.compared} of `, `${own.length}`, all.compared + all.failed > 0 && [": ", tally(all)]],
      all.hidden && amount(factorText(all.hidden.typical)),
    ];
  };
  return groups.length > 1 && rows.some((row) => row.size) && table(`By group, on ${machine.label}`, ["Group", "Geometric mean", "Cases compared", "A typical case could hide"], groups, rowOf);
}

// Says so if a tag's own commit was not measured.
export function standIn(machine, { name, commit, behind }) {
  return behind > 0 && soft(`${name} itself was not measured. `, commitLink(machine, commit), `, ${plural(behind, "commit")} before it, stands in for it.`);
}

export function releasesLink(machine) {
  const latest = machine.tags.findLast((tag) => tag.is_release);
  const previous = machine.tags.findLast((tag) => tag.is_release && tag.commit !== latest.commit);
  return previous && link(address("compare", machine, { old: previous.name, new: latest.name }), `Compare ${latest.name} with ${previous.name}`);
}
