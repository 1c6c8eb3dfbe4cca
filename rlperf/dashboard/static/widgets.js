// Pieces of page. Text only ever goes in as text nodes.

function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const soft = (...children) => el("p", { className: "soft" }, ...children);
const empty = (text) => el("p", { className: "empty" }, text);
const link = (href, ...children) => el("a", { href }, ...children);
const figure = (text, className = "") => el("span", { className: `figure ${className}` }, text);

function table(headers, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const body = el("tbody", {}, rows.map((cells) => row("td", cells)));
  return el("div", { className: "scroll" }, el("table", {}, el("thead", {}, row("th", headers)), body));
}

// `choices` are [value, text] pairs.
function chooser(label, choices, chosen, addressOf) {
  const options = choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  const onchange = (event) => (location.hash = addressOf(event.target.value));
  return el("label", {}, label, el("select", { name: label, onchange }, options));
}

function machineChooser({ view, options, series }) {
  if (site.series.length < 2) return null;
  const choices = site.series.map((one) => [one.id, `${one.machine.machine} (${versionsText(one)})`]);
  const addressOf = (id) => address(view, { id }, Object.fromEntries(options));
  return chooser("Machine", choices, series.id, addressOf);
}

function versionsText(series) {
  const versions = Object.entries(series.versions).map(([name, version]) => `${name} ${version ?? ""}`.trim());
  return [series.machine.os, ...versions, series.blas && `BLAS: ${series.blas}`].filter(Boolean).join(", ");
}

function commitLink(series, position) {
  const hash = series.commits[position][0];
  const text = el("code", { className: "figure" }, hash.slice(0, 8));
  return site.commitUrl ? link(site.commitUrl + encodeURIComponent(hash), text) : text;
}

// `entries` gives [case, point or undefined] pairs.
function csvButton(series, entries) {
  const onclick = () => {
    const rows = entries().map(([one, point]) => {
      const { benchmark } = one;
      const [hash, date] = point ? series.commits[point.commit] : [];
      const unit = benchmark.timed ? `seconds per ${benchmark.unit}` : benchmark.unit;
      const rate = point && benchmark.timed ? 1 / point.value : null;
      const numbers = [point?.value, point?.low, point?.high, rate, point?.reference];
      return [series.machine.machine, benchmark.name, one.detail, hash, date && dateText(date), unit, ...numbers, point ? "" : whyMissing(series, one)];
    });
    const headers = ["machine", "benchmark", "parameters", "commit", "date", "unit", "value", "low", "high", "per_second", "reference_seconds", "note"];
    const href = URL.createObjectURL(new Blob(["\ufeff", csvText([headers, ...rows])], { type: "text/csv" }));
    el("a", { href, download: "results.csv" }).click();
  };
  return el("button", { onclick }, "Download CSV");
}

function errorBars(points, benchmark, scale = () => 1) {
  const ends = points.map((p) => [p.value, p.low, p.high].map((v) => shownValue(v * scale(p), benchmark)));
  return {
    y: ends.map(([y]) => y),
    error_y: {
      array: ends.map(([y, ...bounds]) => Math.max(...bounds) - y),
      arrayminus: ends.map(([y, ...bounds]) => y - Math.min(...bounds)),
      thickness: 1,
      width: points.length > 60 ? 0 : 3,
    },
  };
}

function chart(traces, xaxis, yaxis) {
  const box = el("div", { className: "chart" });
  const layout = {
    xaxis: { automargin: true, ...xaxis },
    yaxis: { automargin: true, exponentformat: "SI", ...yaxis },
    margin: { t: 16, r: 16, b: 56, l: 72 },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    showlegend: true,
    font: { family: "system-ui, sans-serif" },
    hovermode: "closest",
  };
  const draw = () => box.isConnected && Plotly.newPlot(box, traces, layout, { responsive: true, displayModeBar: false });
  const explain = () => box.replaceWith(empty("No chart: plotly was not to be had when this site was built."));
  // By the next frame, the caller has put the box in the page.
  requestAnimationFrame(() => loadScript("plotly.min").then(draw, explain));
  return box;
}
