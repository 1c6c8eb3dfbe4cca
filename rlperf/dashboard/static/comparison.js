// The statistics of comparing two commits or machines. docs/statistics.md gives the method.

import { entriesOf, outputText } from "./entries.js";
import { isLoss } from "./format.js";
import { allCases, site } from "./model.js";

// Within a series, the error of its level cancels. Between machines, nothing does.
const endsOf = (figure, across) => (across ? [Math.min(figure.low, figure.noiseLow), Math.max(figure.high, figure.noiseHigh)] : [figure.noiseLow, figure.noiseHigh]);

// Its `kind` is "change"; "small", if it is beyond the noise but under the threshold; "noise"; or "equal".
// `size` is a factor of 1 or more, and `bound` is the largest that the interval allows.
export function compareFigures(old, now, across = false) {
  const { one } = now;
  const [[oldLow, oldHigh], [newLow, newHigh]] = [endsOf(old, across), endsOf(now, across)];
  const hasRatio = oldLow > 0 && newLow > 0;
  const gap = (a, b) => (hasRatio ? Math.log(a / b) : a - b);
  const centre = gap(now.value, old.value);
  const ends = [centre - Math.hypot(gap(now.value, newLow), gap(oldHigh, old.value)), centre + Math.hypot(gap(newHigh, now.value), gap(old.value, oldLow))];
  const factor = (change) => (hasRatio ? Math.exp(Math.abs(change)) : change ? 1 + Math.abs(change / old.value) : 1);
  const [low, high] = hasRatio ? ends.map(Math.exp) : ends;
  const least = one.benchmark.threshold ? 1 + one.benchmark.threshold : site.margins.paired;
  const kind = ends[0] > 0 || ends[1] < 0 ? (factor(centre) >= least ? "change" : "small") : low === high ? "equal" : "noise";
  const change = hasRatio ? { ratio: now.value / old.value } : { difference: centre };
  return { one, ...change, low, high, kind, size: factor(centre), bound: Math.max(...ends.map(factor)), paired: !across && now.paired };
}

function compareCase(one, sides) {
  const [olds, news] = sides.map((side) => side.figures.get(one) ?? []);
  const [before, after] = sides.map((side) => side.missing.get(one));
  const row = { one, old: olds[0], now: news[0], kind: "not compared" };
  if (after?.failed) return { ...row, kind: "failed", why: `on the new side it ${after.text}` };
  if (!row.now) return { ...row, why: after ? `on the new side it was ${after.text}` : `not measured on ${row.old ? "the new" : "either"} side` };
  if (!row.old) return { ...row, why: before ? `on the old side it ${before.failed ? "" : "was "}${before.text}` : "not measured on the old side" };
  if (sides[0].machine !== sides[1].machine) return { ...row, ...compareFigures(row.old, row.now, true) };
  const pairs = olds.flatMap((old) => news.filter((now) => now.series === old.series).map((now) => ({ old, now })));
  const pair = pairs.find(({ old }) => old.paired) ?? pairs[0];
  if (!pair) return { ...row, why: `not comparable: ${row.old.paired && row.now.paired ? "different series" : "one is unpaired"}` };
  return { ...row, ...compareFigures(pair.old, pair.now) };
}

const isStandingLoss = (change) => isLoss(change) && change.undone !== "fully";

// Adds what the list of changes knows about the commits in between: changed outputs, and the reasons for accepted losses.
function withHistory(rows, [old, now]) {
  const [first, last] = [old.commit.index, now.commit.index].sort((a, b) => a - b);
  const entries = entriesOf(now.machine).filter(({ since, commit }) => since.index >= first && commit.index <= last);
  const outputs = new Map(entries.flatMap(({ kind, commit, outputs }) => outputs.map((output) => [output.one, `${kind === "commit" ? "at" : "by"} ${commit.short} the output ${outputText(output)}`])));
  const losses = Map.groupBy(entries.flatMap((entry) => entry.changes).filter(isStandingLoss), ({ one }) => one);
  return rows.map((row) => {
    const reasons = (row.kind === "change" && isLoss(row) && last === now.commit.index && losses.get(row.one)?.map((change) => change.accepted)) || [];
    const accepted = reasons.some(Boolean) && `${reasons.every(Boolean) ? "accepted" : "accepted in part"}: ${[...new Set(reasons.filter(Boolean))].join("; ")}`;
    return { ...row, accepted: accepted || undefined, output: outputs.get(row.one) };
  });
}

// The cases with a loss that nobody accepted, and that a comparison of `old` with the newest commit cannot show.
export function casesWithLossLeftOut(machine, old, rows) {
  const compared = new Set(rows.filter((row) => row.size).map((row) => row.one));
  const leftOut = ({ since, changes }) => changes.filter(({ one }) => since.index < old.index || !compared.has(one));
  return new Set(entriesOf(machine).flatMap(leftOut).filter((change) => isStandingLoss(change) && !change.accepted).map(({ one }) => one));
}

const ORDER = ["failed", "change", "small", "noise", "equal", "not compared"];

// A row for each case that has ever had a result on either machine, or that failed on the new side. Failures and real changes come first.
export function compareCommits(sides) {
  const cases = allCases.filter((one) => sides.some((side) => side.machine.latest.has(one)) || sides[1].missing.get(one)?.failed);
  const rows = cases.map((one) => compareCase(one, sides));
  rows.sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind) || b.size - a.size || 0);
  return sides[0].machine === sides[1].machine ? withHistory(rows, sides) : rows;
}

// The geometric mean of the new times over the old. The errors of one benchmark's cases are taken to be the same error,
// and so are those of all cases that are not paired. The errors of different benchmarks are independent.
function meanTime(rows) {
  const asTime = ({ one, ratio, low, high }) => (one.benchmark.higher_is_better ? { ratio: 1 / ratio, low: 1 / high, high: 1 / low } : { ratio, low, high });
  const sum = (times, part) => times.reduce((total, time) => total + Math.log(part(time)), 0) / rows.length;
  const clusters = [...Map.groupBy(rows, (row) => row.paired && row.one.benchmark).values()].map((cluster) => cluster.map(asTime));
  const margin = (part) => Math.exp(Math.hypot(...clusters.map((cluster) => sum(cluster, part))));
  const ratio = Math.exp(sum(clusters.flat(), (time) => time.ratio));
  return { ratio, low: ratio / margin((time) => time.ratio / time.low), high: ratio * margin((time) => time.high / time.ratio), cases: rows.length };
}

export function overall(rows) {
  const compared = rows.filter((row) => row.size);
  const speeds = compared.filter((row) => row.ratio && row.one.benchmark.is_speed);
  const count = (isSpeed, loss) => compared.filter((row) => row.kind === "change" && row.one.benchmark.is_speed === isSpeed && isLoss(row) === loss).length;
  const quiet = compared.filter((row) => row.kind !== "change").sort((a, b) => a.bound - b.bound || 0);
  return {
    compared: compared.length,
    failed: rows.filter((row) => row.kind === "failed").length,
    notCompared: rows.filter((row) => row.kind === "not compared").length,
    outputs: rows.filter((row) => row.output).length,
    mean: speeds.length > 0 && meanTime(speeds),
    faster: count(true, false),
    slower: count(true, true),
    better: count(false, false),
    worse: count(false, true),
    hidden: quiet.length > 0 && { cases: quiet.length, typical: quiet[quiet.length >> 1].bound, noisiest: quiet.at(-1) },
  };
}

// The packages, and the system, that differ between two loaded commits.
export function changedPackages([old, now]) {
  const [a, b] = [old, now].map((side) => ({ ...side.versions, ...(old.machine === now.machine ? {} : side.machine.variables) }));
  // Files that list only their pins say nothing about other packages.
  const names = Object.keys({ ...a, ...b }).filter((name) => old.lists_all === now.lists_all || (name in a && name in b));
  const found = names.sort().map((name) => ({ name, old: a[name], new: b[name] }));
  // The first release's files name the system without its full version, which is no update.
  if (old.os !== now.os || ![old.system, now.system].includes(old.os)) found.push({ name: "operating system", old: old.system, new: now.system });
  return found.filter((one) => one.old !== one.new);
}
