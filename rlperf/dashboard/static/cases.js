// The searchable list of cases, and one case's history.

const MAX_ROWS = 200;

function benchmarks(state) {
  const { series, options } = state;
  const list = el("div");
  const matching = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const text = (one) => `${one.name} ${one.benchmark.summary ?? ""} ${whyMissing(series, one) ?? ""}`.toLowerCase();
    return allCases.filter((one) => words.every((word) => text(one).includes(word)));
  };
  const row = (one) => {
    const [point, reason] = [latest(series, one), whyMissing(series, one)];
    const note = el("span", { className: reason === "failed" ? "failed" : "soft" }, reason ? ` ${reason}` : point ? "" : "not measured");
    const shown = point && figure(`${shownText(point.value, one.benchmark)} ${marginText(point)}`);
    return [link(historyAddress(series, one), one.name), [shown, note], point && [figure(storedText(point.value, one.benchmark))], point && commitLink(series, point.commit)];
  };
  const show = () => {
    const cases = matching();
    const count = soft(plural(cases.length, "case"), cases.length > MAX_ROWS && `; the first ${MAX_ROWS} are shown, and the CSV has all`);
    list.replaceChildren(count, cases.length ? table(["Case", "Latest", "Stored", "Commit"], cases.slice(0, MAX_ROWS).map(row)) : empty("No case matches."));
  };
  const oninput = () => {
    options.set("q", search.value);
    history.replaceState(null, "", address("benchmarks", series, { q: search.value }));
    show();
  };
  const search = el("input", { type: "search", placeholder: "Search, as in: cartpole 4096", ariaLabel: "Search", value: options.get("q") ?? "", oninput });
  show();
  const download = csvButton(series, () => matching().map((one) => [one, latest(series, one)]));
  return [el("div", { className: "controls" }, search, machineChooser(state), download), list];
}

function historyChart(series, { benchmark }, points, adjustable) {
  const commit = (point) => series.commits[point.commit];
  const trace = (name, scale, style) => ({
    name,
    mode: points.length > 150 ? "lines" : "lines+markers",
    x: points.map((p) => p.commit),
    ...errorBars(points, benchmark, scale),
    hovertext: points.map((p) => chartText(`${commit(p)[0].slice(0, 8)} ${commit(p)[2].slice(0, 60)}: ${shownText(p.value * scale(p), benchmark)} ${marginText(p)}`)),
    hoverinfo: "text",
    ...style,
  });
  const traces = [trace("as measured", () => 1, { line: { color: adjustable ? "#aab3bd" : "#0b62c4" } })];
  if (adjustable) traces.push(trace("at the machine's usual speed", (p) => series.usualReference / p.reference, { line: { color: "#0b62c4" } }));
  const ticks = points.filter((_, index) => index % Math.ceil(points.length / 8) === 0);
  const xaxis = { tickvals: ticks.map((p) => p.commit), ticktext: ticks.map((p) => chartText(commit(p)[0].slice(0, 8))), zeroline: false };
  return chart(traces, xaxis, { rangemode: "tozero", title: { text: chartText(shownUnit(benchmark)) } });
}

async function caseHistory(state) {
  const { series, options } = state;
  const one = allCases.find((candidate) => candidate.name === options.get("case"));
  if (!one) return empty("This suite has no such case. It may have been renamed or removed.");
  const { benchmark } = one;
  const [points, reason] = [await loadHistory(series, one), whyMissing(series, one)];
  const adjustable = benchmark.timed && points.every((point) => point.reference);
  const row = (point) => [
    [commitLink(series, point.commit), ` ${series.commits[point.commit][2]}`],
    figure(`${shownText(point.value, benchmark)} ${marginText(point)}`),
    adjustable ? figure(`${((100 * series.usualReference) / point.reference).toFixed(0)}% of usual`) : "",
    figure(dateText(series.commits[point.commit][1])),
  ];
  const head = [
    el("h2", {}, one.name),
    soft(benchmark.summary, ` On ${series.machine.machine}. `, link(`asv.html#${benchmark.asvName}`, "In asv's pages")),
    el("div", { className: "controls" }, machineChooser(state), points.length > 0 && csvButton(series, () => points.map((point) => [one, point]))),
  ];
  if (!points.length) return [...head, empty(`There is no result: ${reason ?? "not measured"}.`)];
  return [
    ...head,
    reason && empty(`The latest try gave no result: ${reason}.`),
    points.length > 1 ? historyChart(series, one, points, adjustable) : empty("Measured at one commit only, so there is no history yet."),
    points.length > 1 && soft("Bars are 99% intervals within one run.", adjustable && " The blue line takes out how fast the machine ran a fixed workload at that moment."),
    table(["Commit", "Result", adjustable ? "Machine's speed" : "", "Date"], points.slice(-30).reverse().map(row)),
  ];
}
