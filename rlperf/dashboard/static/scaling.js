// Rates over env counts and sizes, with each way of doing the work as a line.

const LINE_PARAMS = ["device", "form", "kind", "format", "transport", "codec"];

const facetsOf = (one) => [...one.params].filter(([name]) => name !== one.benchmark.axis && !LINE_PARAMS.includes(name));
const sizeOf = (one) => Number(one.params.get(one.benchmark.axis));
const plottedCases = () => allCases.filter((one) => one.benchmark.chart && sizeOf(one) > 0);

function lineName(one) {
  const { benchmark } = one;
  const parts = LINE_PARAMS.map((name) => (name === "device" ? one.params.get(name)?.toUpperCase() : one.params.get(name)));
  // Two benchmarks of a chart may not end up as one line.
  const twin = site.benchmarks.some((other) => other !== benchmark && other.chart === benchmark.chart && other.label === benchmark.label);
  return [twin && benchmark.name, benchmark.label, ...parts].filter(Boolean).join(" ") || benchmark.name;
}

// A line has one style on every chart and machine, and shares it with no line that it can meet.
function lineStyles() {
  const charts = [...Map.groupBy(plottedCases(), (one) => one.benchmark.chart).values()].map((cases) => [...new Set(cases.map(lineName))]);
  const numbers = new Map();
  for (const name of new Set(charts.toSorted((a, b) => b.length - a.length).flat())) {
    const taken = charts.filter((names) => names.includes(name)).flat().map((other) => numbers.get(other));
    numbers.set(name, [...Array(taken.length).keys()].find((number) => !taken.includes(number)));
  }
  return (name) => ({ colour: `line-${numbers.get(name) % COLOURS}`, shape: SHAPES[numbers.get(name) % SHAPES.length] });
}

function curvePoint(machine, one) {
  const row = machine.curves[one.number];
  return row && { ...asPoint(machine, row), joined: row[5], x: sizeOf(one), one };
}

// Where one line passes another. Sizes at which their intervals overlap decide nothing.
function crossovers(lines) {
  const found = [];
  lines.forEach((a, index) => {
    for (const b of lines.slice(index + 1)) {
      const shared = a.points.filter((p) => p.joined).map((p) => [p, b.points.find((q) => q.joined && q.x === p.x)]);
      const separated = shared.filter(([p, q]) => q && (p.low > q.high || q.low > p.high));
      separated.slice(1).forEach(([p, q], at) => {
        const [p0, q0] = separated[at];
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

// Round values for a logarithmic axis, as many as suit its span.
function roundTicks(axis, benchmark) {
  const decades = Math.log10(axis.max / axis.min);
  if (decades < 0.7) return;
  const [base, between] = benchmark.unit === "bytes" ? [4, [2]] : [10, [2, 5]];
  const powers = Array.from({ length: 2 * Math.ceil(decades) + 2 }, (_, n) => base ** (Math.floor(Math.log(axis.min) / Math.log(base)) + n));
  const values = powers.flatMap((power) => [1, ...(decades > 3 ? [] : between)].map((times) => times * power));
  axis.ticks = values.filter((value) => value >= axis.min && value <= axis.max).map((value) => ({ value }));
}

function scalingChart(title, lines, marks, sizes, benchmark) {
  const styleOf = lineStyles();
  const drawn = lines.flatMap(({ name, points }) => {
    const part = (joined) => points.filter((p) => p.joined === joined).map((p) => ({ ...chartPoint(p.x, p, benchmark), title: `${name}, ${p.x.toLocaleString("en")}` }));
    const loose = { name, ...styleOf(name), points: part(false), joined: false, hollow: true, listed: false };
    return [{ name, ...styleOf(name), points: part(true) }, ...(loose.points.length ? [loose] : [])];
  });
  if (marks.length) drawn.push({ name: "crossover", colour: "ink", shape: "crossRot", joined: false, points: marks.map(({ x, value, text }) => ({ x, y: shownValue(value, benchmark), title: "crossover", text })) });
  const x = {
    type: "logarithmic",
    title: { display: true, text: benchmark.axis },
    min: sizes[0] / 1.15,
    max: sizes.at(-1) * 1.15,
    afterBuildTicks: (axis) => (axis.ticks = sizes.map((value) => ({ value }))),
    ticks: { autoSkip: false, callback: (value) => value.toLocaleString("en") },
  };
  const heights = drawn.flatMap((line) => line.points.map((p) => p.y)).filter((height) => height > 0 && height < Infinity);
  const y = { type: "logarithmic", min: Math.min(...heights) / 1.3, max: Math.max(...heights) * 1.3, afterBuildTicks: (axis) => roundTicks(axis, benchmark) };
  return chart({ description: `${title}, over ${benchmark.axis}`, lines: drawn, x, y, benchmark });
}

function scalingTable(machine, lines, sizes, benchmark) {
  const cell = (point) => point && [link(historyAddress(machine, point.one), figure(shownText(point.value, benchmark))), el("div", { className: "soft" }, rangeText(point, benchmark), !point.joined && " (off the line)")];
  const rowOf = (size) => [figure(size.toLocaleString("en")), ...lines.map((line) => cell(line.points.find((point) => point.x === size)))];
  return table("The chart's figures", [benchmark.axis, ...lines.map((line) => line.name)], sizes, rowOf);
}

function sourceNotes(machine, lines, benchmark) {
  const points = lines.flatMap((line) => line.points);
  const commits = [...new Set(points.map((point) => point.commit))].sort((a, b) => a.index - b.index);
  return soft(
    `On ${machine.label}, at `,
    commits.map((commit, at) => [at > 0 && ", ", commitLink(machine, commit)]),
    ". Bars are 99% intervals.",
    points.some((point) => point.paired) && " A paired line is drawn at the machine's full speed.",
    benchmark.timed && points.some((point) => !point.paired && point.joined) && " An unpaired line comes from one run: the latest that measured the most of it.",
    points.some((point) => !point.joined) && " A hollow point was measured on another day or at another speed, and is left off its line.",
  );
}

function scaling(state) {
  const { machine, options } = state;
  const titles = [...new Set(plottedCases().map((one) => one.benchmark.chart))].sort();
  if (!titles.length) return [heading("Scaling"), notice("No benchmark in this suite runs over sizes or env counts.")];
  const title = options.chart ?? titles.find((one) => one === "Vector env step") ?? titles[0];
  if (!titles.includes(title)) throw new Problem(`There is no chart “${title}”. This site has: ${titles.join("; ")}.`);
  const family = plottedCases().filter((one) => one.benchmark.chart === title);

  const facets = new Map();
  for (const [name, value] of family.flatMap(facetsOf)) facets.set(name, (facets.get(name) ?? new Set()).add(value));
  const chosen = Object.fromEntries([...facets].map(([name, values]) => [name, options[name] ?? [...values][0]]));
  for (const [name, values] of facets) if (!values.has(chosen[name])) throw new Problem(`This chart has no ${name} “${chosen[name]}”. It has: ${[...values].join("; ")}.`);
  const cases = family.filter((one) => facetsOf(one).every(([name, value]) => chosen[name] === value));

  const everyLine = [...Map.groupBy(cases, lineName)].map(([name, members]) => ({
    name,
    reason: members.map((one) => whyMissing(machine, one)).find(Boolean),
    points: members.map((one) => curvePoint(machine, one)).filter(Boolean).sort((a, b) => a.x - b.x),
  }));
  const lines = everyLine.filter((line) => line.points.length);
  const sizes = [...new Set(lines.flatMap((line) => line.points.map((point) => point.x)))].sort((a, b) => a - b);
  const [marks, { benchmark }] = [crossovers(lines), cases[0] ?? family[0]];
  const pairs = (values) => [...values].map((value) => [value, value]);
  const columns = (one, point = curvePoint(machine, one)) => pointColumns(machine, one, point, [point && !point.joined && "off the line"]);
  return [
    heading(`Scaling: ${title}`),
    controls(
      chooser("Chart", pairs(titles), title, (value) => address("scaling", machine, { chart: value })),
      [...facets].map(([name, values]) => chooser(name, pairs(values), chosen[name], (value) => address("scaling", machine, { ...chosen, chart: title, [name]: value }))),
      machineChooser(state),
      csvButton(`${title} ${Object.values(chosen).join(" ")} ${machine.label}`, () => cases.map((one) => columns(one))),
    ),
    lines.length ? [scalingChart(title, lines, marks, sizes, benchmark), sourceNotes(machine, lines, benchmark)] : notice("Nothing on this chart has been measured on this machine."),
    termsPlace(),
    marks.map((mark) => el("p", { className: "crossover" }, `✕ ${mark.text}.`)),
    lines.length > 1 && !marks.length && soft("No line clearly overtakes another in this range."),
    lines.length > 0 && scalingTable(machine, lines, sizes, benchmark),
    everyLine.filter((line) => line.reason || !line.points.length).map((line) => soft(`${line.name}${line.points.length ? ", in part" : ""}: ${line.reason ?? "not measured"}.`)),
  ];
}
