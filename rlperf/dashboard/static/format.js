// Figures as text. A time is shown as a rate; anything else as it is stored.

function scaled(value, base, prefixes) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < prefixes.length - 1; index++) value /= base;
  return [Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(3), prefixes[index]];
}

const shownValue = (value, benchmark) => (benchmark.timed ? 1 / value : value);
const shownBounds = (point, benchmark) => [point.low, point.high].map((end) => shownValue(end, benchmark)).sort((a, b) => a - b);
const shownUnit = (benchmark) => (benchmark.timed ? `${benchmark.unit}s per second` : benchmark.unit);
const axisTitle = (benchmark) => `${shownUnit(benchmark)} (${benchmark.timed || benchmark.higherIsBetter ? "higher" : "lower"} is better)`;

// A shown value with its prefix, and with its unit if that takes the prefix.
function amountText(shown, { timed, unit }) {
  if (timed && unit === "byte") return scaled(shown, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]).join(" ");
  if (timed) return scaled(shown, 1000, ["", "k", "M", "G", "T"]).join("");
  return unit === "bytes" ? scaled(shown, 1024, ["B", "KiB", "MiB", "GiB"]).join(" ") : String(shown);
}

function shownText(value, benchmark) {
  const { timed, unit } = benchmark;
  if (timed && value <= 0) return `${value} s`;
  const amount = amountText(shownValue(value, benchmark), benchmark);
  return unit === (timed ? "byte" : "bytes") ? amount : `${amount} ${unit}${timed ? "s/s" : ""}`;
}

const rangeText = (point, benchmark) => (point.high > point.low && point.value > 0 ? shownBounds(point, benchmark).map((end) => amountText(end, benchmark)).join(" to ") : "");
const timeText = (seconds, benchmark) => (benchmark.timed ? `${scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]).join(" ")}/${benchmark.unit}` : "");

// A change has a ratio, new over old. Where a value is zero or negative, it has a difference instead.
const hasRisen = ({ ratio, difference }) => (ratio ? ratio > 1 : difference > 0);
const isLoss = (change, benchmark) => hasRisen(change) !== benchmark.higherIsBetter;
const lossOrGain = (change, benchmark) => (isLoss(change, benchmark) ? "loss" : "gain");

function directionText(change, benchmark) {
  if (benchmark.timed || benchmark.isRate) return isLoss(change, benchmark) ? "slower" : "faster";
  return (benchmark.higherIsBetter || !change.ratio ? ["lower", "higher"] : ["smaller", "larger"])[+hasRisen(change)];
}

// "5.1% slower" and "4.2% to 6.0%", or "1.80x faster" and "1.77x to 1.83x".
function sizeTexts(change, benchmark) {
  const { ratio, difference, low, high } = change;
  if (!ratio) {
    const [size, ...ends] = [difference, low, high].map((value) => +(value * Math.sign(difference)).toPrecision(3));
    return [`${size} ${benchmark.timed ? "s" : benchmark.unit} ${directionText(change, benchmark)}`, ends.sort((a, b) => a - b).join(" to ")];
  }
  const large = Math.max(ratio, 1 / ratio) >= 1.5;
  // Faster is said of the rate, slower of the time, and smaller of the size.
  const inverted = ratio < 1 && (benchmark.timed || benchmark.isRate || large);
  const [size, ...ends] = [ratio, low, high].map((value) => (inverted ? 1 / value : value));
  const amount = (value) => (large ? value : 100 * (value - 1) * (size < 1 ? -1 : 1));
  const [digits, sign] = large ? [2, "x"] : [1, "%"];
  const text = (value, round) => `${(round(+(value * 10 ** digits).toPrecision(10)) / 10 ** digits).toFixed(digits)}${sign}`;
  const [least, most] = ends.map(amount).sort((a, b) => a - b);
  return [`${text(amount(size), Math.round)} ${directionText(change, benchmark)}`, `${text(least, Math.floor)} to ${text(most, Math.ceil)}`];
}

const magnitude = (ratio) => Math.abs(Math.log(ratio));
const dateText = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
const shortened = (subject) => (subject.length > 50 ? `${subject.slice(0, 49)}…` : subject);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const packageText = ([name, old, now]) => (old && now ? `${name} ${old} → ${now}` : now ? `${name} ${now} added` : `${name} ${old} removed`);
const pointNotes = (point) => [!point.paired && "unpaired", point.backfill && "backfill", point.remark].filter(Boolean);
