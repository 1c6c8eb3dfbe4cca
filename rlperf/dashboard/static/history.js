// One case's history.

const SPANS = [20, 100, 500];

// What happened to the measuring, by commit.
function eventsOf(machine, data, points) {
  const firsts = [...Map.groupBy(points, (point) => point.series).values()].map(([point]) => point);
  const found = [
    ...machine.events.map(({ commit, packages }) => [commit, packages.map(packageText).join(", ")]),
    ...data.baselines.map((run) => [machine.runs[run][0], "the baseline was replaced, and the series goes on"]),
    ...firsts.slice(1).filter((point) => point.paired).map((point) => [point.commit.index, point === firsts.find((p) => p.paired) ? "pairing begins" : "another series begins, on a level of its own"]),
  ];
  return [...Map.groupBy(found.sort((a, b) => a[0] - b[0]), ([index]) => index)].map(([index, texts]) => ({ commit: machine.commits[index], text: texts.map(([, text]) => text).join("; ") }));
}

function historyChart(machine, one, points, events) {
  const { benchmark } = one;
  const lines = [...Map.groupBy(points, (point) => point.series).values()].map((members) => {
    const [{ paired, otherSeries }] = members;
    const style = !paired ? { name: "unpaired", colour: "line-1", hollow: true, shape: "rectRot", joined: !benchmark.timed } : otherSeries ? { name: "another series", colour: "soft", shape: "triangle" } : { name: "paired", colour: "line-0" };
    const titled = (point) => ({ ...chartPoint(point.commit.index, point, benchmark), commit: point.commit, title: `${point.commit.short} ${shortened(point.commit.subject)}` });
    return { ...style, points: members.map(titled) };
  });
  const [first, last] = [points[0], points.at(-1)].map((point) => point.commit.index);
  const stride = Math.ceil((last - first + 1) / (innerWidth < 600 ? 3 : 9));
  const ticks = machine.commits.slice(first, last + 1).filter(({ index }) => (last - index) % stride === 0).map(({ index }) => ({ value: index }));
  const margin = Math.max(0.3, (last - first) / 60);
  const x = { min: first - margin, max: last + margin, afterBuildTicks: (axis) => (axis.ticks = ticks), ticks: { maxRotation: 0, callback: (index) => machine.commits[index].short }, grid: { display: false } };
  const all = lines.flatMap((line) => line.points);
  const heights = all.map((p) => p.y).filter(Number.isFinite);
  const y = { suggestedMin: Math.min(...heights) * 0.95, suggestedMax: Math.max(...heights) * 1.05 };
  const picked = el("p", { role: "status" });
  // A finger has no way to hover, so its first touch only names the commit.
  const onPick = ({ commit, text }, event) => (event.pointerType === "touch" ? picked.replaceChildren(commitLink(machine, commit), ` ${commit.subject}: ${text}`) : location.assign(commitAddress(machine, commit)));
  return [chart({ description: `The history of ${one.name}`, lines, x, y, benchmark, events: events.map((event) => event.commit.index), onPick }), picked];
}

function caseChanges(machine, one) {
  return machine.entries.flatMap((entry) =>
    changesOf(entry).filter((change) => change.one === one).map((change) => {
      const [commit, since] = [machine.commits[entry.commit], machine.commits[entry.creepSince]];
      const where = since ? [" in a creep from about ", commitLink(machine, since), " to ", commitLink(machine, commit)] : [entry.gaps.length ? " by " : " at ", commitLink(machine, commit), ` ${commit.subject}`];
      return el("li", {}, changeSize(change), where);
    }),
  );
}

async function caseHistory(state) {
  const { machine, options } = state;
  const one = allCases.find((candidate) => candidate.name === options.case);
  if (!one) throw new Problem(`This suite has no such case as “${options.case ?? ""}”. It may have been renamed or removed.`);
  const { benchmark } = one;
  const [newest, reason] = [latest(machine, one), whyMissing(machine, one)];
  const head = [
    heading(one.name),
    el("p", {}, benchmark.summary),
    soft(`On ${machine.label}. `, link(address("benchmarks", machine, { name: benchmark.name }), "Its other cases"), " · ", link(`asv.html#${benchmark.asvName}`, "In asv's pages")),
  ];
  if (!newest) return [head, controls(machineChooser(state)), notice(`There is no result: ${reason ?? "not measured"}.`)];

  if (!site.installForCharts) loadScript("chart-library").catch(() => {}); // beside the data; the chart reports a failure
  const data = await loadData(machine, `case-${one.number}`);
  const everyPoint = data.points.map((row) => ({ ...asPoint(machine, row), measured: row[5], otherSeries: row[4] > 0 && row[4] !== data.current }));
  const spans = SPANS.filter((span) => span < everyPoint.length).map((span) => [String(span), `The last ${span}`]);
  const points = everyPoint.slice(-Math.max(+options.last || 0, 0));
  const events = eventsOf(machine, data, everyPoint).filter(({ commit }) => commit.index > points[0].commit.index && commit.index <= points.at(-1).commit.index);
  const changes = caseChanges(machine, one);
  const notesOf = (point) => [point.otherSeries && "another series"];
  const rowOf = (point) => [
    [commitLink(machine, point.commit), ` ${point.commit.subject}`],
    [result(point, benchmark), aside([...pointNotes(point), ...notesOf(point)].filter(Boolean).join(", "))],
    figure(shownText(point.measured ?? point.value, benchmark)),
    figure(dateText(point.commit.date)),
  ];
  return [
    head,
    controls(
      machineChooser(state),
      spans.length > 0 && chooser("Commits", [["", "All"], ...spans], options.last ?? "", (last) => address("history", machine, { ...options, last })),
      csvButton(`${one.name} ${machine.label}`, () => points.map((point) => pointColumns(machine, one, point, notesOf(point)))),
    ),
    reason && notice(`The latest try gave no result: ${reason}.`),
    newest.remark && notice(`The latest result has a remark: ${newest.remark}.`),
    points.length > 1 ? historyChart(machine, one, points, events) : notice("Measured at one commit only, so there is no history yet."),
    points.length > 1 && soft("Bars are 99% intervals. A point leads to its commit.", points.some((point) => point.paired) && " Filled points are paired, and drawn at the machine's full speed. Their bars leave out the error that all of them share.", points.some((point) => !point.paired) && " Hollow points are unpaired.", points.some((point) => point.otherSeries) && " Another series rests on another level, and cannot be compared with the current one."),
    events.length > 0 && el("ol", { className: "events", ariaLabel: "Marked on the chart" }, events.map(({ commit, text }) => el("li", {}, commitLink(machine, commit), ` ${text}`))),
    termsPlace(),
    changes.length > 0 && [el("h3", {}, "Changes"), el("ul", {}, changes)],
    table("Results", ["Commit", "Result", "As measured that day", "Date"], points.toReversed(), rowOf, 30),
  ];
}
