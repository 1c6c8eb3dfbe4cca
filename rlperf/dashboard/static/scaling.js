// Rates over env counts and sizes, with each way of doing the work as a line.

const LINE_PARAMS = ["device", "form", "kind", "format"];

const facetsOf = (one) => [...one.params].filter(([name]) => name !== one.benchmark.axis && !LINE_PARAMS.includes(name));

function lineName(one) {
  const parts = LINE_PARAMS.map((name) => (name === "device" ? one.params.get(name)?.toUpperCase() : one.params.get(name)));
  return [one.benchmark.label, ...parts].filter(Boolean).join(" ") || one.benchmark.name;
}

// Where one line passes another. Sizes at which their intervals overlap decide nothing.
function crossovers(lines) {
  const found = [];
  lines.forEach((a, index) => {
    for (const b of lines.slice(index + 1)) {
      const shared = a.points.map((p) => [p, b.points.find((q) => q.x === p.x)]);
      const apart = shared.filter(([p, q]) => q && (p.low > q.high || q.low > p.high));
      apart.slice(1).forEach(([p, q], at) => {
        const [p0, q0] = apart[at];
        const [before, after] = [Math.log(p0.value / q0.value), Math.log(p.value / q.value)];
        if (before * after >= 0) return;
        const between = (from, to) => from * (to / from) ** (before / (before - after));
        const [winner, loser] = after < 0 ? [a, b] : [b, a];
        const text = `${winner.name} overtakes ${loser.name} between ${p0.x.toLocaleString("en")} and ${p.x.toLocaleString("en")}`;
        found.push({ x: between(p0.x, p.x), value: between(p0.value, p.value), text });
      });
    }
  });
  return found;
}

function scalingChart(lines, marks, benchmark) {
  const traces = lines.map(({ name, points }) => ({
    name: chartText(name),
    mode: "lines+markers",
    x: points.map((p) => p.x),
    ...errorBars(points, benchmark),
    hovertext: points.map((p) => chartText(`${name}, ${p.x}: ${shownText(p.value, benchmark)} ${marginText(p)}`)),
    hoverinfo: "text",
  }));
  if (marks.length) {
    const marker = { symbol: "x-thin", size: 12, line: { width: 2, color: "#1b2430" } };
    const [x, y] = [marks.map((m) => m.x), marks.map((m) => shownValue(m.value, benchmark))];
    traces.push({ name: "crossover", mode: "markers", marker, x, y, hovertext: marks.map((m) => chartText(m.text)), hoverinfo: "text" });
  }
  const tickvals = [...new Set(lines.flatMap((line) => line.points.map((p) => p.x)))];
  const xaxis = { type: "log", title: { text: chartText(benchmark.axis), standoff: 8 }, tickvals, tickformat: ",d" };
  const heights = traces.flatMap((trace) => trace.y);
  const span = Math.max(...heights) / Math.min(...heights);
  const dtick = span > 1000 ? 1 : span > 5 ? "D2" : undefined; // Plotly's own choice overlaps its labels
  return chart(traces, xaxis, { type: "log", dtick, minorloglabels: "complete", title: { text: chartText(shownUnit(benchmark)) } });
}

function scaling(state) {
  const { series, options } = state;
  const plotted = allCases.filter((one) => one.benchmark.chart && Number(one.params.get(one.benchmark.axis)) > 0);
  const titles = [...new Set(plotted.map((one) => one.benchmark.chart))].sort();
  if (!titles.length) return empty("No benchmark in this suite runs over sizes or env counts.");
  const title = [options.get("chart"), "Vector env step", titles[0]].find((choice) => titles.includes(choice));
  const family = plotted.filter((one) => one.benchmark.chart === title);

  const facets = new Map();
  for (const [name, value] of family.flatMap(facetsOf)) facets.set(name, (facets.get(name) ?? new Set()).add(value));
  const chosen = Object.fromEntries([...facets].map(([name, values]) => [name, values.has(options.get(name)) ? options.get(name) : [...values][0]]));
  const cases = family.filter((one) => facetsOf(one).every(([name, value]) => chosen[name] === value));

  const everyLine = [...Map.groupBy(cases, lineName)].map(([name, members]) => ({
    name,
    reason: members.map((one) => whyMissing(series, one)).find(Boolean) ?? "not measured",
    points: members.filter((one) => latest(series, one)).map((one) => ({ ...latest(series, one), x: Number(one.params.get(one.benchmark.axis)) })),
  }));
  const lines = everyLine.filter((line) => line.points.length);
  const marks = crossovers(lines);
  const pairs = (values) => [...values].map((value) => [value, value]);
  return [
    el(
      "div",
      { className: "controls" },
      chooser("Chart", pairs(titles), title, (value) => address("scaling", series, { chart: value })),
      [...facets].map(([name, values]) => chooser(name, pairs(values), chosen[name], (value) => address("scaling", series, { ...chosen, chart: title, [name]: value }))),
      machineChooser(state),
      csvButton(series, () => cases.map((one) => [one, latest(series, one)])),
    ),
    lines.length ? scalingChart(lines, marks, cases[0].benchmark) : empty("Nothing on this chart has been measured on this machine."),
    ...marks.map((mark) => el("p", { className: "crossover" }, `✕ ${mark.text}.`)),
    lines.length > 1 && !marks.length && soft("No line clearly overtakes another in this range."),
    ...everyLine.filter((line) => !line.points.length).map((line) => soft(`${line.name}: ${line.reason}.`)),
    soft(`Each case's latest result on ${series.machine.machine}. Bars are 99% intervals within one run.`),
  ];
}
