// Finds cases by their name or by words, the best matches first.

const FILLERS = new Set("a an and are at be by can cost did do does fast for from how i in is it its long many much my of on one per quick s show slow speed take takes than that the this time to what when where which why with".split(" "));
const SYNONYMS = new Map(Object.entries({ environment: "env", environments: "env", initialise: "init", initialize: "init", startup: "start", vectorized: "vector", vectorised: "vector", fps: "step", inference: "forward", multiplication: "matmul", multiply: "matmul", serialization: "codec", serialize: "codec", zmq: "zeromq", fp16: "float16", fp32: "float32", bf16: "bfloat16" }));
// What a word counts for, by where it is found.
const [IN_TEXT, AS_A_PARAMETER, AS_A_VALUE, IN_NAME, WITH_ITS_PARAMETER] = [1, 2, 4, 5, 6];

function wordsOf(text) {
  const plain = text.normalize("NFKC").toLowerCase().replace(/(?<=\d)[,_'’](?=\d{3}(?!\d))/g, "").replace(/(?<=\d) ?[×x] ?(?=\d)/g, "x");
  return plain.match(/[\p{L}\p{N}]+/gu) ?? [];
}

// CartPole is also "cart" and "pole", and 128x16 is also 128 and 16.
const withParts = (text) => wordsOf(`${text} ${text.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\d)x(?=\d)/gu, " ")}`);

// A number has to match whole, and any other word matches those that begin with its stem.
function matcher(word) {
  const [, digits, prefix] = word.match(/^(\d+)([km]?)$/) ?? [];
  const power = " km".indexOf(prefix);
  if (power > 0) return (other) => +other === digits * 1024 ** power || Math.floor(other / 1000 ** power) === +digits;
  const stem = (SYNONYMS.get(word) ?? word).replace(/(?<=...)(?:(?<=([npt]))\1)?(ing|ed)$|(?<=...)(ies|s|y)$/, "");
  return digits ? (other) => other === digits : (other) => other.startsWith(stem);
}

const indexed = new Map();
function indexOf(one) {
  const { name, summary, chart, label, env, asv_name } = one.benchmark;
  if (!indexed.has(one)) {
    const params = [...one.params].map(([key, value]) => ({ name: withParts(key), value: withParts(value) }));
    indexed.set(one, { name: withParts(name), text: withParts([asv_name, summary, chart, label, env].join(" ")), params });
  }
  return indexed.get(one);
}

// Each word's weight. "4,096 envs" fits best where 4096 is the number of envs.
function weights(one, matchers, note = "") {
  const { name, text, params } = indexOf(one);
  return matchers.map((matches, at) => {
    const neighbours = [matchers[at - 1], matchers[at + 1]].filter(Boolean);
    if (params.some((param) => param.value.some((word) => /^\d+$/.test(word) && matches(word)) && neighbours.some((names) => param.name.some(names)))) return WITH_ITS_PARAMETER;
    const places = [[name, IN_NAME], [params.flatMap((param) => param.value), AS_A_VALUE], [params.flatMap((param) => param.name), AS_A_PARAMETER], [[...text, ...wordsOf(note)], IN_TEXT]];
    return places.find(([words]) => words.some(matches))?.[1] ?? 0;
  });
}

function named(cases, query) {
  const squeezed = (text) => text.replace(/\s/g, "").toLowerCase();
  const having = (test) => cases.filter((one) => [one.benchmark.name, one.benchmark.asv_name, one.name, one.asvName].map(squeezed).some(test));
  const whole = having((name) => name === squeezed(query));
  return whole.length ? whole : having((name) => name.startsWith(squeezed(query)));
}

// Only a word that some case is named by can rule another out; the rest only rank. Equally good cases keep their order.
// `noteOf` gives further text to search, such as why a case was skipped.
export function search(cases, query = "", noteOf) {
  const words = wordsOf(query.replace(/(?<=\b\d{1,3})[.\s](?=0\d\d\b)/g, ""));
  if (!words.length) return { found: cases, isPartial: false };
  const exact = /\w\.\w/.test(query) ? named(cases, query) : [];
  const noted = exact.length ? exact : cases.filter((one) => `${wordsOf(noteOf(one) ?? "").join(" ")} `.startsWith(`${words.join(" ")} `));
  if (noted.length) return { found: noted, isPartial: false };
  const telling = words.filter((word) => !FILLERS.has(word));
  const matchers = (telling.length ? telling : words).map(matcher);
  const scored = cases.map((one) => ({ one, own: weights(one, matchers, noteOf(one)) })).filter(({ own }) => own.some(Boolean));
  const names = matchers.map((_, at) => scored.some(({ own }) => own[at] > IN_TEXT));
  const whole = scored.filter(({ own }) => own.every((weight, at) => weight || !names[at]));
  const score = ({ own }) => own.reduce((sum, weight) => sum + weight);
  const found = (whole.length ? whole : scored).sort((a, b) => score(b) - score(a));
  return { found: found.map(({ one }) => one), isPartial: found.length > 0 && !found.some(({ own }) => own.every(Boolean)) };
}

export const PARTIAL = " No case matches every word; the best matches come first.";
