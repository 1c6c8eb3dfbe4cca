// The front page: what changed, and each machine's headline rates.

const MOST_ENTRIES = 40;
const MOST_OPEN_CASES = 10;
const MOST_GROUPS = 8;
const MOST_OPEN_OUTPUTS = 3;

const changesOf = (entry) => entry.changes.map(([number, size, low, high, paired, confirmed, isDifference, accepted]) => ({ one: allCases[number], [isDifference ? "difference" : "ratio"]: size, low, high, paired, confirmed, accepted }));

function changeSize(change) {
  const [size, range] = sizeTexts(change, change.one.benchmark);
  return [figure(size, lossOrGain(change, change.one.benchmark)), " ", figure(`(${range})`, "soft")];
}

function changeRow(machine, change, text) {
  const notes = [!change.paired && "unpaired", !change.confirmed && "one run so far", change.accepted && "accepted"].filter(Boolean);
  return el("div", { className: "change" }, el("span", {}, caseLink(machine, change.one, text), aside(notes.join(", "))), el("span", {}, changeSize(change)));
}

// One benchmark's cases that moved the same way.
function changeGroup(machine, changes, open) {
  if (changes.length === 1) return changeRow(machine, changes[0]);
  const middle = changes[changes.length >> 1];
  const { benchmark } = middle.one;
  const about = `${changes.length} of ${plural(benchmark.cases.length, "case")}${changes.every((change) => !change.paired) ? ", unpaired" : ""}`;
  const line = el("span", { className: "change" }, el("span", {}, benchmark.name, aside(about)), el("span", {}, aside("median "), changeSize(middle)));
  const group = el("details", { open }, el("summary", {}, line));
  group.ontoggle = () => group.open && group.children.length === 1 && group.append(...changes.map((change) => changeRow(machine, change, change.one.detail)));
  group.ontoggle();
  return group;
}

function acceptedNotes(changes) {
  const byReason = Map.groupBy(changes.filter((change) => change.accepted), (change) => change.accepted);
  return [...byReason].map(([reason, { length }]) => el("p", {}, el("b", {}, length < changes.length ? `Accepted for ${plural(length, "case")}: ` : "Accepted: "), reason));
}

function outputNotes(machine, { outputs }) {
  const rows = outputs.map(({ case: number, verdict, note }) => el("li", {}, caseLink(machine, allCases[number]), ` ${verdict === "differs" ? "" : "is "}${verdict}: ${note}.`));
  const rest = rows.length > MOST_OPEN_OUTPUTS + 1 ? rows.splice(MOST_OPEN_OUTPUTS) : [];
  const command = outputs.find((output) => output.command)?.command;
  return [
    el("ul", { className: "outputs" }, rows),
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more whose output changed`), el("ul", { className: "outputs" }, rest)),
    soft("Results from before and after a change of output may not be comparable. If an env changed on purpose, raise the version in its id."),
    command && [el("p", {}, "Some commits before this one were not measured. To find the one that changed the output:"), el("pre", {}, el("code", {}, command))],
  ];
}

function gapNote(machine, entry, { since, between, cases, command }) {
  const which = cases < entry.changes.length ? `For ${plural(cases, "case")}, the` : "The";
  const unmeasured = between ? `${plural(between, "commit")} in between ${between === 1 ? "was" : "were"} not measured` : "this clone cannot tell what lies between";
  const range = [commitLink(machine, machine.commits[since]), "..", commitLink(machine, machine.commits[entry.commit])];
  return [el("p", {}, `${which} change is somewhere in `, range, `: ${unmeasured}. To find the commit:`), el("pre", {}, el("code", {}, command))];
}

function entryCard(machine, entry) {
  const [commit, since, changes] = [machine.commits[entry.commit], machine.commits[entry.creepSince], changesOf(entry)];
  const groups = [...Map.groupBy(changes, (change) => `${change.one.benchmark.name} ${hasRisen(change)}`).values()];
  const shown = groups.map((group) => changeGroup(machine, group, changes.length <= MOST_OPEN_CASES));
  const rest = shown.length > MOST_GROUPS + 1 ? shown.splice(MOST_GROUPS) : [];
  const tally = [...Map.groupBy(changes, (change) => `${directionText(change, change.one.benchmark)} ${isLoss(change, change.one.benchmark)}`).values()];
  const title = since ? ["A slow creep, from about ", commitLink(machine, since), " to ", commitLink(machine, commit)] : [commitLink(machine, commit), ` ${commit.subject}`];
  return el(
    "article",
    { className: `entry ${changes.some((change) => isLoss(change, change.one.benchmark)) ? "with-loss" : ""} ${entry.outputs.length ? "with-output" : ""}` },
    el("h3", {}, title),
    soft(
      tally.map(({ 0: first, length }) => [el("b", { className: lossOrGain(first, first.one.benchmark) }, `${plural(length, "case")} ${directionText(first, first.one.benchmark)}`), " · "]),
      entry.outputs.length > 0 && [el("b", {}, `the output of ${plural(entry.outputs.length, "case")} changed`), " · "],
      since && `over ${plural(commit.index - since.index, "measured commit")} · `,
      `${dateText(commit.date)} · `,
      entry.backfill && "backfill · ",
      link(address("compare", machine, { old: since?.short, new: commit.short }), "compare all cases"),
    ),
    entry.packages.length > 0 && el("p", { className: "packages" }, "Changed with it: ", entry.packages.map((one) => [el("code", {}, packageText(one)), " "])),
    shown,
    rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more, with smaller changes`), rest),
    acceptedNotes(changes),
    entry.gaps.map((gap) => gapNote(machine, entry, gap)),
    !entry.sure && soft("The noise leaves the commit in doubt: it may be one just before or after."),
    entry.outputs.length > 0 && outputNotes(machine, entry),
  );
}

function changeList(machine, all) {
  if (machine.commits.length < 2) return notice("Only one commit has been measured, so there is nothing to compare yet.");
  if (!machine.compared) return notice("No case has two results that can be compared yet.");
  if (!machine.entries.length) return notice(`No change stands out from the noise in ${plural(machine.compared, "case")} over ${plural(machine.commits.length, "measured commit")}.`);
  const shown = all ? machine.entries : machine.entries.slice(0, MOST_ENTRIES);
  const older = shown.length < machine.entries.length && el("p", {}, link(address("overview", machine, { all: "yes" }), `All ${machine.entries.length} entries`));
  return [shown.map((entry) => entryCard(machine, entry)), older];
}

// Where a change would not be listed.
function blindSpots(machine) {
  const listed = (items) => items.map((item, at) => [at > 0 && ", ", item]);
  const breaks = machine.breaks.map(([index, cases]) => [commitLink(machine, machine.commits[index]), ` (${plural(cases, "case")})`]).reverse();
  return [
    machine.stale > 0 && soft(`Not measured at the latest commit: ${plural(machine.stale, "case")}.`),
    breaks.length > 0 && soft("Not compared with earlier results, since a new series starts there: ", listed(breaks), "."),
  ];
}

function changeColumns(machine) {
  return machine.entries.flatMap((entry) => {
    const [commit, since] = [machine.commits[entry.commit], machine.commits[entry.creepSince ?? entry.gaps[0]?.since]];
    const where = { machine: machine.label, commit: commit.hash, date: dateText(commit.date), subject: commit.subject, since: since?.hash, shape_of_change: entry.creepSince === null ? "step" : "creep" };
    const packages = entry.packages.map(packageText).join("; ");
    const row = (change, { ratio, low, high, paired, difference, accepted }, loss, output) => ({ ...where, change, ratio, low, high, paired, packages, difference, loss, accepted, output });
    return [
      ...changesOf(entry).map((change) => [change.one, row(directionText(change, change.one.benchmark), change, isLoss(change, change.one.benchmark))]),
      ...entry.outputs.map(({ case: number, verdict, note }) => [allCases[number], row("output", {}, undefined, `${verdict}: ${note}`)]),
    ];
  });
}

function headlineCases() {
  const leads = (one) => one.benchmark.headline && Object.entries(one.benchmark.headline).every(([name, value]) => one.params.get(name) === String(value));
  const chosen = allCases.filter(leads);
  return chosen.length ? chosen : allCases.slice(0, 8);
}

function card(machine, one) {
  const point = latest(machine, one);
  const notes = [one.benchmark.headline ? one.detail : one.name, ...pointNotes(point), point.commit !== machine.commits.at(-1) && `as of ${dateText(point.commit.date)}`];
  return el(
    "a",
    { className: "card", href: historyAddress(machine, one) },
    el("strong", {}, shownText(point.value, one.benchmark)),
    " ",
    figure(rangeText(point, one.benchmark), "soft"),
    el("div", {}, one.benchmark.summary.replace(/\.$/, "")),
    el("div", { className: "soft" }, notes.filter(Boolean).join(", ")),
  );
}

function missingNotes(machine) {
  return [...Map.groupBy(Object.values(machine.missing), (reason) => reason)].map(([reason, { length }]) => {
    const text = [link(address("benchmarks", machine, { q: reason }), plural(length, "case")), ` ${reason}.`];
    return { failed: reason === "failed", node: reason === "failed" ? el("p", { className: "notice loss" }, text) : soft(text) };
  });
}

function machineSection(machine, options, first) {
  const { cpu, num_cpu, ram } = machine.machine;
  const missing = (failed) => missingNotes(machine).filter((note) => note.failed === failed).map((note) => note.node);
  const [paired, unpaired] = site.margins.map((margin) => `${Math.round(100 * (margin - 1))}%`);
  const changes = [
    heading(`What changed on ${machine.label}`),
    soft(`Changes from ${paired} up (${unpaired} if unpaired), with 99% intervals. ${plural(machine.commits.length, "commit")} measured, the latest of ${dateText(machine.commits.at(-1).date)}.`),
    missing(true),
    blindSpots(machine),
    changeList(machine, options.all),
    machine.entries.length > 0 && controls(csvButton(`changes ${machine.label}`, () => changeColumns(machine))),
  ];
  const now = [
    el("h2", {}, "Where it stands"),
    soft(`${cpu}, ${num_cpu} cores, ${ram}. ${[machine.system, ...settingsOf(machine)].join(", ")}.`),
    el("div", { className: "cards" }, headlineCases().filter((one) => latest(machine, one)).map((one) => card(machine, one))),
    missing(false),
    first && termsPlace(),
  ];
  return el("section", { className: machine.entries.length ? "columns" : "" }, el("div", {}, changes), el("div", {}, now));
}

function overview({ options, machine }) {
  const shown = options.machine ? [machine] : site.machines;
  const choices = [["", "All machines"], ...machineChoices()];
  return [
    site.machines.length > 1 && controls(chooser("Machine", choices, options.machine ? machine.id : "", (id) => address("overview", { id }))),
    shown.map((one, index) => machineSection(one, options, index === 0)),
    site.offBranch > 0 && soft(`Left out: ${plural(site.offBranch, "measured commit")} not on the branch, such as one that was amended.`),
    site.unread.length > 0 && soft(`Left out, as damaged or foreign: ${site.unread.join(", ")}.`),
    site.installForCharts && soft("This site has no charts. To get them, run ", el("code", {}, site.installForCharts), " and publish again."),
  ];
}
