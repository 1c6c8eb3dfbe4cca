// Two commits, or two machines, case by case.

async function loadCommit(machine, commit) {
  const rows = await loadData(machine, `commit-${commit.index}`);
  return Map.groupBy(rows.map(([number, ...row]) => ({ ...asPoint(machine, row), number })), (point) => point.number);
}

function comparison(one, [a, b], [olds = [], news = []]) {
  const pairs = olds.flatMap((old) => news.map((now) => [old, now])).filter(([old, now]) => a !== b || old.series === now.series);
  const [old, now] = pairs.find((pair) => pair.every((point) => point.paired)) ?? pairs[0] ?? [olds[0], news[0]];
  const row = { one, old, now, rank: -1 };
  if (!old || !now) return { ...row, verdict: `not measured on the ${old ? "new" : "old"} side` };
  if (!pairs.length) return { ...row, verdict: old.paired && now.paired ? "not comparable: different series" : "not comparable: one is unpaired" };
  if (!(old.value > 0 && now.value > 0)) {
    if (old.value === now.value) return { ...row, verdict: "equal" };
    const clear = now.low > old.high || now.high < old.low;
    const difference = now.value - old.value;
    return { ...row, clear, difference, verdict: clear ? sizeTexts({ difference }, one.benchmark)[0] : "within the noise", rank: clear ? Number.MAX_VALUE : -1 };
  }
  // Nothing cancels the day's speed between machines, or between unpaired runs.
  const exposed = a !== b || !old.paired;
  const uncertainties = [[a, old], [b, now]].map(([machine, point]) => (!exposed ? 0 : latest(machine, one).uncertainty[+point.paired]));
  const reach = (up, down) => Math.exp(Math.hypot(Math.log(up), Math.log(down), ...uncertainties));
  const ratio = now.value / old.value;
  const [low, high] = [ratio / reach(now.value / now.low, old.high / old.value), ratio * reach(now.high / now.value, old.value / old.low)];
  const clear = low > 1 || high < 1;
  const verdict = clear ? sizeTexts({ ratio, low, high }, one.benchmark)[0] : low === high ? "equal" : "within the noise";
  return { ...row, ratio, low, high, clear, verdict, rank: magnitude(ratio) };
}

function comparedSides({ options, machine }) {
  const other = options.other ? findMachine(options.other) : machine;
  const shared = other.commits.findLast((commit) => machine.commits.some(({ hash }) => hash === commit.hash));
  const now = options.new ? findCommit(other, options.new) : (shared ?? other.commits.at(-1));
  const counterpart = other === machine ? machine.commits[Math.max(now.index - 1, 0)] : machine.commits.find(({ hash }) => hash === now.hash);
  return [[machine, other], [options.old ? findCommit(machine, options.old) : (counterpart ?? machine.commits.at(-1)), now]];
}

function comparisonColumns(machines, commits, { one, old, now, ratio, low, high, verdict }) {
  const sides = { old_machine: machines[0].label, old_commit: commits[0].hash, new_machine: machines[1].label, new_commit: commits[1].hash };
  const unit = one.benchmark.timed ? `seconds per ${one.benchmark.unit}` : one.benchmark.unit;
  return [one, { ...sides, unit, old: old?.value, new: now?.value, ratio, ratio_low: low, ratio_high: high, verdict, paired: machines[0] === machines[1] && !!ratio && old.paired }];
}

async function compare(state) {
  const { options, machine } = state;
  const [machines, commits] = comparedSides(state);
  const across = machines[0] !== machines[1];
  const [olds, news] = await Promise.all(machines.map((one, side) => loadCommit(one, commits[side])));
  const measured = allCases.filter((one) => olds.has(one.number) || news.has(one.number));
  const rows = measured.map((one) => comparison(one, machines, [olds.get(one.number), news.get(one.number)])).sort((a, b) => b.rank - a.rank);
  const matching = () => {
    const matches = matcher(machine, options.q);
    return rows.filter((row) => matches(row.one) && (!options.only || row.clear));
  };

  const digits = (value) => (value < 0.1 || value >= 100 ? String(+value.toPrecision(3)) : value.toFixed(3));
  const rowOf = ({ one, old, now, ratio, difference, low, high, clear, verdict }) => [
    [caseLink(machines[+!!now], one), aside([...new Set([old, now].filter(Boolean).flatMap(pointNotes)), ...(one.benchmark.higherIsBetter ? ["higher is better"] : [])].join(", "))],
    el("span", { className: !clear ? `soft ${ratio ? "figure" : ""}` : `figure ${lossOrGain({ ratio, difference }, one.benchmark)}` }, verdict),
    ratio && [figure(digits(ratio)), " ", figure(`${digits(low)} to ${digits(high)}`, "soft")],
    ...[old, now].map((point) => point && figure(shownText(point.value, one.benchmark))),
  ];
  const [count, list] = [el("p", { className: "soft", role: "status" }), el("div")];
  const show = () => {
    const found = matching();
    const compared = found.filter((row) => row.ratio || row.clear);
    count.textContent = `${plural(compared.length, "case")} compared, the largest changes first; ${compared.filter((row) => row.clear).length} beyond the noise. By chance alone, about 1 in 100 would be.`;
    list.replaceChildren(...present([found.length ? table("Comparison", ["Case", "Change", "Ratio", "Old", "New"], found, rowOf) : notice("No case matches.")]));
  };
  show();

  const to = (changed) => address("compare", machine, { ...options, old: commits[0].short, new: commits[1].short, ...changed });
  const commitChooser = (label, side, key) => {
    const choices = machines[side].commits.map(({ short, subject }) => [short, `${short} ${shortened(subject)}`]).reverse();
    return chooser(label, choices, commits[side].short, (short) => to({ [key]: short }));
  };
  const machinesTo = (old, now) => address("compare", { id: old }, { other: old !== now && now, q: options.q, only: options.only });
  const several = site.machines.length > 1;
  const changed = !across && machine.events.filter(({ commit }) => commit > Math.min(...commits.map((c) => c.index)) && commit <= Math.max(...commits.map((c) => c.index)));
  return [
    heading(across ? "Compare two machines" : "Compare two commits"),
    controls(several && chooser("Old machine", machineChoices(), machine.id, (id) => machinesTo(id, machines[1].id)), commitChooser("Old commit", 0, "old")),
    controls(several && chooser("New machine", machineChoices(), machines[1].id, (id) => machinesTo(machine.id, id)), commitChooser("New commit", 1, "new")),
    across && notice("Machines are not paired with each other. The intervals include how each one's speed varies from day to day.", commits[0].hash !== commits[1].hash && " The commits differ too."),
    !across && commits[0] === commits[1] && notice("Both sides are the same commit."),
    changed.length > 0 && el("p", { className: "packages" }, "Changed between them: ", changed.flatMap((event) => event.packages).map((one) => [el("code", {}, packageText(one)), " "])),
    controls(
      searchBox(state, "Filter", show),
      chooser("Show", [["", "All cases"], ["clear", "Beyond the noise"]], options.only ?? "", (only) => to({ only })),
      csvButton(`compare ${commits.map((commit, side) => `${across ? machines[side].label : ""} ${commit.short}`).join(" ")}`, () => matching().map((row) => comparisonColumns(machines, commits, row))),
    ),
    soft("The ratio is the new value over the old, with its 99% interval. Above 1 is worse for a time or a size, and better for a case marked “higher is better”."),
    count,
    list,
    termsPlace(),
  ];
}
