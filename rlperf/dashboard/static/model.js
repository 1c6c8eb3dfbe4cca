// The data, and the page's state, which lives in the address so that any view can be shared.

const site = rlperfData.summary;

const asPoint = ([commit, value, low, high, reference]) => ({ commit, value, low, high, reference });

site.benchmarks.forEach((benchmark, number) => {
  const grid = benchmark.params.reduce((rows, values) => rows.flatMap((row) => values.map((v) => [...row, v])), [[]]);
  benchmark.cases = grid.map((values, index) => {
    const params = new Map(benchmark.paramNames.map((name, at) => [name, values[at]]));
    const detail = [...params].map(([name, value]) => `${name}=${value}`).join(", ");
    return { benchmark, number, index, params, detail, name: detail ? `${benchmark.name}(${detail})` : benchmark.name };
  });
});
const allCases = site.benchmarks.flatMap((benchmark) => benchmark.cases);

function latest(series, one) {
  const point = series.latest[one.number][one.index];
  return point && asPoint(point);
}

const whyMissing = (series, one) => series.missing[one.number][one.index];

function readState() {
  const [view, query] = location.hash.slice(2).split(/\?(.*)/s);
  const options = new URLSearchParams(query);
  const series = site.series.find((one) => one.id === options.get("machine")) ?? site.series[0];
  return { view: view || "overview", options, series };
}

function address(view, series, options = {}) {
  return `#!${view}?${new URLSearchParams({ ...options, ...(series && { machine: series.id }) })}`;
}

const historyAddress = (series, one) => address("history", series, { case: one.name });

const scripts = new Map();
function loadScript(name) {
  if (!scripts.has(name)) {
    const loading = (onload, onerror) => document.head.append(Object.assign(document.createElement("script"), { src: `rlperf/${name}.js`, onload, onerror }));
    scripts.set(name, new Promise(loading));
  }
  return scripts.get(name);
}

async function loadHistory(series, one) {
  if (!latest(series, one)) return [];
  const name = `history-${site.series.indexOf(series)}-${one.number}`;
  await loadScript(name);
  return rlperfData[name][one.index].map(asPoint);
}
