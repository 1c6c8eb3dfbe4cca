// The site's data: its cases, machines, commits and figures.

// If the summary is lost, the page says so, and shows nothing else.
export const site = rlperfData.summary?.data ?? { benchmarks: [], machines: [], isLost: true };
export const edition = rlperfData.summary?.edition;

// What the reader is told in place of a page.
export class Problem extends Error {}

const grid = (params) => params.reduce((rows, values) => rows.flatMap((row) => values.map((value) => [...row, value])), [[]]);
const called = (name, detail) => (detail ? `${name}(${detail})` : name);

export const allCases = site.benchmarks.flatMap((benchmark) => {
  const spelled = grid(benchmark.asv_params);
  benchmark.group = benchmark.name.split(".")[0];
  benchmark.cases = grid(benchmark.params).map((values, index) => {
    const params = new Map(benchmark.param_names.map((name, at) => [name, values[at]]));
    const detail = [...params].map(([name, value]) => `${name}=${value}`).join(", ");
    const unit = benchmark.is_printed ? params.get("number") : benchmark.unit;
    return { benchmark, params, detail, unit, name: called(benchmark.name, detail), asvName: called(benchmark.asv_name, spelled[index].join(", ")) };
  });
  return benchmark.cases;
});
allCases.forEach((one, number) => (one.number = number));

const byAsvName = new Map(allCases.map((one) => [one.asvName, one]));
export const caseNamed = (asvName) => byAsvName.get(asvName);

// The data has a list of values for each field. This gives an object for each figure.
export function figuresIn(machine, fields) {
  return fields.value.map((value, at) => ({
    one: allCases[fields.case[at]],
    commit: machine.commits[fields.commit[at]],
    measuredAt: fields.measured_at[at],
    origin: machine.commits[fields.measured_at[at]],
    isCopy: fields.measured_at[at] !== fields.commit[at],
    track: fields.track[at],
    backfill: fields.backfill[at] > 0,
    series: fields.series[at],
    paired: fields.series[at] > 0,
    value,
    low: fields.low[at],
    high: fields.high[at],
    noiseLow: fields.noise_low[at],
    noiseHigh: fields.noise_high[at],
  }));
}

// By case, why it has no result.
export function missingIn(groups) {
  const withText = ({ failed, reason }) => ({ failed, text: [failed ? "failed" : "skipped", reason].filter(Boolean).join(": ") });
  return new Map(groups.flatMap((group) => group.cases.map((number) => [allCases[number], withText(group)])));
}

export const settingsOf = (machine) => Object.entries({ ...machine.versions, ...machine.variables }).map(([name, value]) => `${name} ${value ?? ""}`.trim());

// An entry of the list of changes, with the commits and cases that it names.
function listedEntry(machine, entry) {
  const span = { since: machine.byHash.get(entry.since), commit: machine.byHash.get(entry.commit) };
  const change = (one) => {
    const [low, high] = one.interval ?? one.difference_interval;
    return { ...one, ...span, one: caseNamed(one.case), low, high };
  };
  return { ...entry, ...span, changes: entry.changes.map(change), outputs: entry.outputs.map((output) => ({ ...output, one: caseNamed(output.case) })) };
}

// One computer has several histories if it measures several environments or branches side by side.
site.machines.forEach((machine, number) => {
  const twins = site.machines.filter((other) => other.name === machine.name);
  const traits = (one) => [...settingsOf(one), `branch ${one.branch}`];
  const own = traits(machine).filter((trait) => !twins.every((other) => traits(other).includes(trait)));
  Object.assign(machine, { number, id: twins.length > 1 ? machine.aliases[0] : machine.name, label: called(machine.name + (own.length ? " " : ""), own.join(", ")) });
  machine.commits.forEach((commit, index) => Object.assign(commit, { index, short: commit.hash.slice(0, 8), tags: [] }));
  for (const tag of machine.tags) {
    tag.commit = machine.commits[tag.commit];
    if (!tag.behind) tag.commit.tags.push(tag.name);
  }
  machine.byHash = new Map(machine.commits.map((commit) => [commit.hash, commit]));
  machine.latest = new Map(figuresIn(machine, machine.latest).map((figure) => [figure.one, { ...figure, remark: machine.remarks[figure.one.number] }]));
  machine.missing = missingIn(machine.missing);
  machine.entries = machine.change_list.entries.map((entry) => listedEntry(machine, entry));
  machine.changesByTrack = Map.groupBy(machine.entries.flatMap((entry) => entry.changes).reverse(), ({ track }) => track);
});

export function findMachine(id) {
  const found = site.machines.find((one) => one.id === id || one.aliases.includes(id)) ?? site.machines.find((one) => one.name === id);
  if (!found) throw new Problem(`There is no machine “${id}” here. This site has: ${site.machines.map((one) => one.label).join("; ")}.`);
  return found;
}

// A measured commit, by a tag or the start of its hash. For a tag that was not measured, it is the last one before.
export function findRevision(machine, text) {
  const tag = machine.tags.find(({ name }) => name === text.trim());
  if (tag) return tag;
  const found = machine.commits.filter((commit) => commit.hash.startsWith(text.trim().toLowerCase()));
  if (found.length > 1) throw new Problem(`Several commits begin with “${text}”. Give more of the hash.`);
  return found[0] && revisionOf(found[0]);
}

export const revisionOf = (commit) => ({ name: commit.short, commit, behind: 0 });
