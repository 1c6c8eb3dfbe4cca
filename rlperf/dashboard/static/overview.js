// The front page: each machine's headline rates, and what changed lately.

const MAX_CHANGES = 30;

function headlineCases() {
  const leads = (one) => one.benchmark.headline && Object.entries(one.benchmark.headline).every(([name, value]) => one.params.get(name) === String(value));
  const chosen = allCases.filter(leads);
  return chosen.length ? chosen : allCases.slice(0, 8);
}

function card(series, one) {
  const point = latest(series, one);
  const stale = point.commit < series.commits.length - 1;
  return el(
    "a",
    { className: "card", href: historyAddress(series, one) },
    el("strong", {}, shownText(point.value, one.benchmark)),
    el("span", { className: "soft" }, ` ${marginText(point)}`),
    el("div", {}, (one.benchmark.summary || one.benchmark.name).replace(/\.$/, "")),
    el("div", { className: "soft" }, one.detail, stale && ` (as of ${series.commits[point.commit][0].slice(0, 8)})`),
  );
}

function changesTable(series) {
  if (series.commits.length < 2) return empty("Only one commit has been measured, so there is nothing to compare yet.");
  const size = (change) => Math.abs(Math.log(change.ratio));
  const changes = series.changes.toSorted((a, b) => b.commit - a.commit || size(b) - size(a));
  const span = plural(Math.min(series.commits.length, site.recentCommits), "measured commit");
  if (!changes.length) return empty(`No change stands out from the noise in the last ${span}.`);
  const rows = changes.slice(0, MAX_CHANGES).map((change) => {
    const one = site.benchmarks[change.benchmark].cases[change.case];
    const words = one.benchmark.timed ? ["faster", "slower"] : ["smaller", "larger"];
    const worse = change.ratio > 1;
    return [
      link(historyAddress(series, one), one.name),
      [figure(`${Math.exp(size(change)).toFixed(2)}x ${words[+worse]}`, worse ? "slower" : "faster"), !change.confirmed && soft("one run so far")],
      [commitLink(series, change.commit), ` ${series.commits[change.commit][2]}`, soft("measured before at ", commitLink(series, change.previous))],
    ];
  });
  return [table(["Case", "Change", "Commit"], rows), changes.length > MAX_CHANGES && soft(`And ${changes.length - MAX_CHANGES} more.`)];
}

function missingNotes(series) {
  const reasons = new Map();
  for (const reason of series.missing.flatMap(Object.values)) reasons.set(reason, (reasons.get(reason) ?? 0) + 1);
  return [...reasons].map(([reason, count]) => soft(link(address("benchmarks", series, { q: reason }), plural(count, "case")), ` ${reason}.`));
}

function overview() {
  return site.series.map((series) => {
    const { machine, cpu, num_cpu, ram } = series.machine;
    const last = series.commits.length - 1;
    return el(
      "section",
      {},
      el("h2", {}, machine),
      soft(`${cpu}, ${num_cpu} cores, ${ram}. ${versionsText(series)}.`),
      soft(`${plural(last + 1, "commit")} measured; the latest is `, commitLink(series, last), ` of ${dateText(series.commits[last][1])}. ± is the 99% interval within one run.`),
      el("div", { className: "cards" }, headlineCases().filter((one) => latest(series, one)).map((one) => card(series, one))),
      missingNotes(series),
      el("h2", {}, "What changed lately"),
      changesTable(series),
    );
  });
}
