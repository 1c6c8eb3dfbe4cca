// Two commits or machines, side by side. What counts as a change is decided in history/changes.py; this adds up what that has listed.

import { outputText } from "./entries.js";
import { isLoss } from "./format.js";
import { allCases } from "./model.js";

// Within a series, the error of its level cancels. Between machines, nothing does.
const endsOf = (figure, across) => (across ? [Math.min(figure.low, figure.noiseLow), Math.max(figure.high, figure.noiseHigh)] : [figure.noiseLow, figure.noiseHigh]);

// From a centre and its margins below and above, which are logarithms if there is a ratio.
// `size` is a factor of 1 or more, and `bound` is the largest that the interval allows.
function difference(old, hasRatio, centre, below, above) {
  const factor = (change) => (hasRatio ? Math.exp(Math.abs(change)) : change ? 1 + Math.abs(change / old.value) : 1);
  const ends = [centre - below, centre + above];
  const [low, high] = hasRatio ? ends.map(Math.exp) : ends;
  return { one: old.one, ...(hasRatio ? { ratio: Math.exp(centre) } : { difference: centre }), low, high, size: factor(centre), bound: Math.max(...ends.map(factor)) };
}

function asMeasured(old, now, across) {
  const [[oldLow, oldHigh], [newLow, newHigh]] = [endsOf(old, across), endsOf(now, across)];
  const hasRatio = oldLow > 0 && newLow > 0;
  const gap = (a, b) => (hasRatio ? Math.log(a / b) : a - b);
  const margins = [Math.hypot(gap(now.value, newLow), gap(oldHigh, old.value)), Math.hypot(gap(newHigh, now.value), gap(old.value, oldLow))];
  const found = difference(old, hasRatio, gap(now.value, old.value), ...margins);
  return { ...found, kind: oldLow > newHigh || newLow > oldHigh ? "change" : found.low === found.high ? "equal" : "noise" };
}

function asListed(old, now, changes) {
  const scale = changes[0].ratio ? Math.log : Number;
  const sizeOf = (change) => scale(change.ratio ?? change.difference);
  const centre = changes.reduce((sum, change) => sum + sizeOf(change), 0);
  const [below, above] = ["low", "high"].map((end) => Math.hypot(...changes.map((change) => scale(change[end]) - sizeOf(change))));
  const isConfirmed = changes.some((change) => change.confirmed && sizeOf(change) * centre > 0);
  const found = difference(old, !!changes[0].ratio, ...(old.commit.index < now.commit.index ? [centre, below, above] : [-centre, above, below]));
  return { ...found, kind: isConfirmed ? "change" : "unconfirmed" };
}

// Its `kind` is one of ORDER. Figures that share no fitted history, as on two machines, differ if their intervals are apart.
export function compareFigures(machine, old, now, across = false) {
  const measured = { ...asMeasured(old, now, across), paired: !across && now.paired };
  if (!across && old.measuredAt === now.measuredAt && old.value === now.value) return { ...measured, ...difference(old, !!measured.ratio, 0, 0, 0), kind: "unaffected" };
  if (across || !now.track || old.track !== now.track) return measured;
  const [first, last] = [old.commit.index, now.commit.index].sort((a, b) => a - b);
  const met = (machine.changesByTrack.get(now.track) ?? []).filter(({ since, commit }) => commit.index > first && since.index < last);
  const within = met.filter(({ since, commit }) => since.index >= first && commit.index <= last);
  const isInPartUnconfirmed = new Set(within.map((change) => change.confirmed)).size > 1;
  if (within.length && within[0].levels[0] !== within.at(-1).levels[1]) return { ...asListed(old, now, within), paired: now.paired, isInPartUnconfirmed };
  const kind = within.length < met.length ? "creep" : measured.kind === "equal" ? "equal" : "noise";
  return { ...measured, kind, isInPartUnconfirmed, bound: kind === "equal" ? 1 : Math.max(measured.bound, machine.unlisted[now.track - 1]) };
}

function compareCase(one, sides) {
  const [olds, news] = sides.map((side) => side.figures.get(one) ?? []);
  const [before, after] = sides.map((side) => side.missing.get(one));
  const row = { one, old: olds[0], now: news[0], kind: "not compared" };
  if (after?.failed) return { ...row, kind: "failed", why: `on the new side it ${after.text}` };
  if (!row.now) return { ...row, why: after ? `on the new side it was ${after.text}` : `not measured on ${row.old ? "the new" : "either"} side` };
  if (!row.old) return { ...row, why: before ? `on the old side it ${before.failed ? "" : "was "}${before.text}` : "not measured on the old side" };
  if (sides[0].machine !== sides[1].machine) return { ...row, ...compareFigures(sides[1].machine, row.old, row.now, true) };
  const pairs = olds.flatMap((old) => news.filter((now) => now.series === old.series).map((now) => ({ old, now })));
  const pair = pairs.find(({ old }) => old.paired) ?? pairs[0];
  if (!pair) return { ...row, why: `not comparable: ${row.old.paired && row.now.paired ? "different series" : "one is unpaired"}` };
  return { ...row, ...compareFigures(sides[1].machine, pair.old, pair.now) };
}

const isStandingLoss = (change) => isLoss(change) && change.confirmed && change.undone !== "fully";

// Adds what the list of changes knows about the commits in between: changed outputs, and the reasons for accepted losses.
function withHistory(rows, [old, now]) {
  const [first, last] = [old.commit.index, now.commit.index].sort((a, b) => a - b);
  const entries = now.machine.entries.filter(({ since, commit }) => since.index >= first && commit.index <= last);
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
  return new Set(machine.entries.flatMap(leftOut).filter((change) => isStandingLoss(change) && !change.accepted).map(({ one }) => one));
}

const ORDER = ["failed", "change", "unconfirmed", "creep", "noise", "equal", "unaffected", "not compared"];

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
  const having = (...kinds) => rows.filter((row) => kinds.includes(row.kind));
  const quiet = having("creep", "noise", "equal").sort((a, b) => a.bound - b.bound || 0);
  const [mean, faster, slower] = [speeds.length > 0 && meanTime(speeds), count(true, false), count(true, true)];
  return {
    compared: compared.length,
    failed: having("failed").length,
    notCompared: having("not compared").length,
    unconfirmed: rows.filter((row) => row.kind === "unconfirmed" || row.isInPartUnconfirmed).length,
    unaffected: having("unaffected").length,
    outputs: rows.filter((row) => row.output).length,
    // Without a listed change behind it, a mean is no news.
    mean: mean && { ...mean, isClear: mean.low > 1 ? slower > 0 : mean.high < 1 && faster > 0 },
    faster,
    slower,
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
