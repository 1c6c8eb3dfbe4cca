// The data, and the page's state, which lives in the address so that any view can be shared.

const [edition, site] = rlperfData.summary ?? [null, { benchmarks: [], machines: [] }];

// What the reader is told in place of a page.
class Problem extends Error {}

const allCases = site.benchmarks.flatMap((benchmark) => {
  const grid = benchmark.params.reduce((rows, values) => rows.flatMap((row) => values.map((v) => [...row, v])), [[]]);
  benchmark.group = benchmark.name.split(".")[0];
  benchmark.cases = grid.map((values) => {
    const params = new Map(benchmark.paramNames.map((name, at) => [name, values[at]]));
    const detail = [...params].map(([name, value]) => `${name}=${value}`).join(", ");
    return { benchmark, params, detail, name: detail ? `${benchmark.name}(${detail})` : benchmark.name };
  });
  return benchmark.cases;
});
allCases.forEach((one, number) => (one.number = number));

const settingsOf = (machine) => Object.entries({ ...machine.versions, ...machine.variables }).map(([name, value]) => `${name} ${value ?? ""}`.trim());

// One computer has several histories if it measures several environments or branches side by side.
site.machines.forEach((machine, number) => {
  const name = machine.machine.machine;
  const twins = site.machines.filter((other) => other.machine.machine === name);
  const traits = (one) => [...settingsOf(one), `branch ${one.branch}`];
  const own = traits(machine).filter((trait) => !twins.every((other) => traits(other).includes(trait)));
  Object.assign(machine, { number, name, id: twins.length > 1 ? machine.aliases[0] : name, label: own.length ? `${name} (${own.join(", ")})` : name });
  machine.commits = machine.commits.map(([hash, date, subject], index) => ({ hash, date, subject, index, short: hash.slice(0, 8) }));
});

function asPoint(machine, [run, value, low, high, series]) {
  const [commit, backfill] = machine.runs[run];
  return { commit: machine.commits[commit], backfill: !!backfill, run, value, low, high, series, paired: series > 0 };
}

function latest(machine, one) {
  const row = machine.latest[one.number];
  return row && { ...asPoint(machine, row), uncertainty: row[5], remark: row[6] };
}

const whyMissing = (machine, one) => machine.missing[one.number];

function findMachine(id) {
  const found = site.machines.find((one) => one.id === id || one.aliases.includes(id)) ?? site.machines.find((one) => one.name === id);
  if (!found) throw new Problem(`There is no machine “${id}” here. This site has: ${site.machines.map((one) => one.label).join("; ")}.`);
  return found;
}

function findCommit(machine, text) {
  const found = machine.commits.filter((commit) => commit.hash.startsWith(text.trim().toLowerCase()));
  if (found.length > 1) throw new Problem(`Several commits begin with “${text}”. Give more of the hash.`);
  if (!found.length) throw new Problem(`There is no commit “${text}” among those measured on ${machine.label}.`);
  return found[0];
}

function address(view, machine, options = {}) {
  const pairs = Object.entries({ ...options, machine: machine?.id }).filter(([, value]) => value || value === 0);
  return `#!${view}${pairs.length ? "?" : ""}${new URLSearchParams(pairs)}`;
}

const historyAddress = (machine, one) => address("history", machine, { case: one.name });
const commitAddress = (machine, commit) => (site.commitUrl ? site.commitUrl + encodeURIComponent(commit.hash) : address("compare", machine, { new: commit.short }));

const scripts = new Map();
function loadScript(name) {
  const loading = (onload, reject) => {
    const onerror = () => {
      scripts.delete(name);
      reject(new Problem(`rlperf/${name}.js could not be loaded. Reload the page, or run asv publish again.`));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: `rlperf/${name}.js?${edition}`, onload, onerror }));
  };
  if (!scripts.has(name)) scripts.set(name, new Promise(loading));
  return scripts.get(name);
}

async function loadData(machine, part) {
  const name = `data/${machine.number}-${part}`;
  await loadScript(name);
  if (!rlperfData[name]) throw new Problem(`rlperf/${name}.js is damaged and could not be loaded. Run asv publish again.`);
  if (rlperfData[name][0] !== edition) throw new Problem("The site has been published again since this page was opened. Reload the page.");
  return rlperfData[name][1];
}
