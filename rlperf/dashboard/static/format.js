// Figures and CSV as text.

function scaled(value, base, prefixes) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < prefixes.length - 1; index++) value /= base;
  return [Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(3), prefixes[index]];
}

function rateText(seconds, unit) {
  const [number, prefix] = scaled(1 / seconds, 1000, ["", "k", "M", "G", "T"]);
  return unit === "byte" ? `${number} ${prefix}B/s` : `${number}${prefix} ${unit}s/s`;
}

function storedText(value, benchmark) {
  if (benchmark.timed) return `${scaled(value * 1e9, 1000, ["ns", "µs", "ms", "s"]).join(" ")}/${benchmark.unit}`;
  if (benchmark.unit === "bytes") return scaled(value, 1024, ["B", "KiB", "MiB", "GiB"]).join(" ");
  return `${value} ${benchmark.unit}`;
}

// A time is shown as a rate; anything else as it is stored.
const shownText = (value, benchmark) => (benchmark.timed ? rateText(value, benchmark.unit) : storedText(value, benchmark));
const shownValue = (value, benchmark) => (benchmark.timed ? 1 / value : value);
const shownUnit = (b) => (b.timed ? `${b.unit}s per second (higher is better)` : `${b.unit} (lower is better)`);

function marginText(point) {
  return point.high > point.low ? `±${Math.max(1, Math.round((50 * (point.high - point.low)) / point.value))}%` : "";
}

const dateText = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Plotly reads a little HTML, and its own %{...}, in labels.
const chartText = (text) => String(text).replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function csvText(rows) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would run text that starts like a formula.
    return `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  };
  return rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
}
