// Figures as text. `one` is the case that they belong to. A time is shown as a rate, unless it is that of a whole run.

function scaled(value, base, prefixes) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < prefixes.length - 1; index++) value /= base;
  return [Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(3), prefixes[index]];
}

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const secondsText = (seconds) => (seconds ? scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]).join(" ") : "0 s");

export const shownValue = (value, one) => (one.benchmark.is_shown_as_rate ? 1 / value : value);
export const shownEnds = (ends, one) => ends.map((end) => shownValue(end, one)).sort((a, b) => a - b);
export const storedUnit = ({ benchmark, unit }) => (benchmark.is_time ? `seconds per ${unit}` : unit);
export const shownUnit = (one) => (one.benchmark.is_shown_as_rate ? `${one.unit}s per second` : storedUnit(one));
export const axisTitle = (one) => `${shownUnit(one)} (${one.benchmark.is_shown_as_rate || one.benchmark.higher_is_better ? "higher" : "lower"} is better)`;

// A shown value with its prefix, and with its unit if that takes the prefix.
export function amountText(shown, { benchmark, unit }) {
  if (benchmark.is_shown_as_rate) return unit === "byte" ? scaled(shown, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]).join(" ") : scaled(shown, 1000, ["", "k", "M", "G", "T"]).join("");
  if (benchmark.is_time) return secondsText(shown);
  return unit === "bytes" ? scaled(shown, 1024, ["B", "KiB", "MiB", "GiB"]).join(" ") : digits.format(shown);
}

export function valueText({ value, one }) {
  const { benchmark, unit } = one;
  if (benchmark.is_time && value <= 0) return secondsText(value);
  const amount = amountText(shownValue(value, one), one);
  if (benchmark.is_shown_as_rate) return unit === "byte" ? amount : `${amount} ${unit}s/s`;
  return benchmark.is_time || unit === "bytes" ? amount : `${amount} ${unit}`;
}

export function intervalText({ low, high, one }) {
  return high > low && (low > 0 || !one.benchmark.is_time) ? shownEnds([low, high], one).map((end) => amountText(end, one)).join(" to ") : "";
}

export const timeText = ({ value, one }) => (one.benchmark.is_shown_as_rate ? `${secondsText(value)}/${one.unit}` : "");

// A change has a ratio, new over old. Where a value is zero or negative, it has a difference instead. `low` and `high` are its interval.
const hasRisen = ({ ratio, difference }) => (ratio ? ratio > 1 : difference > 0);
export const isLoss = (change) => hasRisen(change) !== change.one.benchmark.higher_is_better;
export const lossOrGain = (change) => (isLoss(change) ? "loss" : "gain");

export function directionText(change) {
  const { benchmark, unit } = change.one;
  if (benchmark.is_speed) return isLoss(change) ? "slower" : "faster";
  return (unit === "bytes" && change.ratio ? ["smaller", "larger"] : ["lower", "higher"])[+hasRisen(change)];
}

// "5.1% slower" and "4.2% to 6.0%", or "1.80x faster" and "1.77x to 1.83x".
export function sizeTexts(change) {
  const { ratio, difference, low, high, one } = change;
  if (!ratio) {
    const [size, ...ends] = [difference, low, high].map((value) => +(value * Math.sign(difference)).toPrecision(3));
    return [`${size} ${one.benchmark.is_time ? "s" : one.unit} ${directionText(change)}`, ends.sort((a, b) => a - b).join(" to ")];
  }
  const large = Math.max(ratio, 1 / ratio) >= 1.5;
  // Faster is said of the rate, slower of the time, and smaller of the size.
  const inverted = ratio < 1 && (one.benchmark.is_speed || large);
  const [size, ...ends] = [ratio, low, high].map((value) => (inverted ? 1 / value : value));
  const amount = (value) => (large ? value : 100 * (value - 1) * (size < 1 ? -1 : 1));
  const [places, sign] = large ? [2, "x"] : [1, "%"];
  const text = (value, round) => `${(round(+(value * 10 ** places).toPrecision(10)) / 10 ** places).toFixed(places)}${sign}`;
  const [least, most] = ends.map(amount).sort((a, b) => a - b);
  return [`${amount(size) < 0.05 ? "under 0.1%" : text(amount(size), Math.round)} ${directionText(change)}`, `${text(least, Math.floor)} to ${text(most, Math.ceil)}`];
}

// A factor of 1 or more, as a bound.
export const factorText = (factor) => (factor < 1.5 ? `${(Math.ceil(1000 * (factor - 1) - 1e-6) / 10).toFixed(1)}%` : factor < 10 ? `${factor.toFixed(2)}x` : "10x or more");

// What a comparison of two figures comes to.
export function kindText(row) {
  const doubt = row.kind === "unconfirmed" ? ", unconfirmed" : row.isInPartUnconfirmed ? ", partly unconfirmed" : "";
  if (row.kind === "noise") return row.bound < 10 ? `within ${row.bound < 1.5 ? "±" : ""}${factorText(row.bound)}${doubt}` : "too noisy to tell";
  if (["equal", "unaffected"].includes(row.kind)) return row.kind;
  return sizeTexts(row)[0] + (row.kind === "creep" ? ", within a slow creep" : doubt);
}

export const dateText = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
export const shortened = (subject) => (subject.length > 50 ? `${subject.slice(0, 49)}…` : subject);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const packageText = ({ name, old, new: now }) => (old && now ? `${name} ${old} → ${now}` : now ? `${name} ${now} added` : `${name} ${old} removed`);

export const figureNotes = ({ one, paired, isCopy, origin, backfill, remark }) => [!paired && one.benchmark.is_speed && "unpaired", isCopy && (origin ? `copied from ${origin.short}` : "copied"), backfill && "backfill", remark].filter(Boolean);
