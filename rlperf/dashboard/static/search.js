// Finds cases by their name or by words, the best matches first.

const FILLERS = new Set(["a", "an", "and", "at", "by", "for", "in", "of", "on", "per", "the", "to", "with"]);
const [IN_TEXT, IN_NAME, WITH_ITS_PARAMETER] = [1, 2, 4]; // what a word counts for

function wordsOf(text) {
  const plain = text.normalize("NFKC").toLowerCase().replace(/(?<=\d)[,_'’](?=\d{3}(?!\d))/g, "").replace(/(?<=\d) ?[×x] ?(?=\d)/g, "x");
  return plain.match(/[\p{L}\p{N}]+/gu) ?? [];
}

// CartPole is also "cart" and "pole", and 128x16 is also 128 and 16.
const withParts = (text) => wordsOf(`${text} ${text.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\d)x(?=\d)/gu, " ")}`);

// A number has to match whole, and any other word matches those that begin with its stem.
function matcher(word) {
  const [, digits, thousands] = word.match(/^(\d+)(k?)$/) ?? [];
  if (thousands) return (other) => +other === digits * 1024 || Math.floor(other / 1000) === +digits;
  const stem = word.replace(/(?<=...)(ies|s|y)$/, "");
  return digits ? (other) => other === digits : (other) => other.startsWith(stem);
}

const indexed = new Map();
function indexOf(one) {
  const { summary, chart, label, env, asv_name } = one.benchmark;
  if (!indexed.has(one)) {
    const params = [...one.params].map(([name, value]) => ({ name: withParts(name), value: withParts(value) }));
    indexed.set(one, { name: withParts(one.name), text: withParts([asv_name, summary, chart, label, env].join(" ")), params });
  }
  return indexed.get(one);
}

// Each word's weight. "4,096 envs" fits best where 4096 is the number of envs.
function weights(one, matchers, note = "") {
  const { name, text, params } = indexOf(one);
  return matchers.map((matches, at) => {
    const neighbours = [matchers[at - 1], matchers[at + 1]].filter(Boolean);
    if (params.some((param) => param.value.some((word) => /^\d+$/.test(word) && matches(word)) && neighbours.some((names) => param.name.some(names)))) return WITH_ITS_PARAMETER;
    return name.some(matches) ? IN_NAME : [...text, ...wordsOf(note)].some(matches) ? IN_TEXT : 0;
  });
}

function named(cases, query) {
  const squeezed = (text) => text.replace(/\s/g, "").toLowerCase();
  const having = (test) => cases.filter((one) => [one.benchmark.name, one.benchmark.asv_name, one.name, one.asvName].map(squeezed).some(test));
  const whole = having((name) => name === squeezed(query));
  return whole.length ? whole : having((name) => name.startsWith(squeezed(query)));
}

// The cases that match the most words. Equally good ones keep their order. `noteOf` gives further text to search.
export function search(cases, query = "", noteOf) {
  const byName = /\w\.\w/.test(query) ? named(cases, query) : [];
  if (byName.length) return { found: byName, isPartial: false };
  const words = wordsOf(query.replace(/(?<=\b\d{1,3})[.\s](?=0\d\d\b)/g, ""));
  const telling = words.filter((word) => !FILLERS.has(word));
  const matchers = (telling.length ? telling : words).map(matcher);
  if (!matchers.length) return { found: cases, isPartial: false };
  const scored = cases.map((one) => {
    const own = weights(one, matchers, noteOf(one));
    return { one, matched: own.filter(Boolean).length, score: own.reduce((sum, weight) => sum + weight) };
  });
  const most = scored.reduce((best, { matched }) => Math.max(best, matched), 1);
  const found = scored.filter(({ matched }) => matched === most).sort((a, b) => b.score - a.score);
  return { found: found.map(({ one }) => one), isPartial: found.length > 0 && most < matchers.length };
}

export const PARTIAL = " No case matches every word, and these match the most.";
