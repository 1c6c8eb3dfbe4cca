// Each page explains the terms that it uses.

import { el } from "./dom.js";

const TERMS = [
  ["fused", "the whole operation runs as one compiled kernel."],
  ["portable", "the same operation, built from MLX's own array operations."],
  ["paired", "timed in turns with a fixed baseline, so that the machine's speed that day cancels out."],
  ["unpaired", "measured with no baseline beside it. An unpaired time moves with the machine's speed that day."],
  ["baseline", "the fixed commit, with its packages, that each run takes turns with."],
  ["backfill", "measured later, with newer packages than the commit's own."],
  ["unaffected", "nothing that the case uses differs between the two commits."],
  ["copied", "not timed at this commit, since nothing that the case uses had changed. It is another commit's result."],
  ["unconfirmed", "it rests on one measurement, so it may be chance."],
  ["creep", "a change made of many small ones."],
  ["geometric mean", "the average of the cases' ratios. Twice as fast and twice as slow cancel out."],
  ["bare", "the same work without the part whose cost is in question: with no timer, no monitor, or for a transport no codec."],
  ["vector step", "the steps per second of all envs together, with the fastest kind and number of envs."],
  ["BLAS", "the library that multiplies matrices."],
  ["MLX", "Apple's array library."],
  ["PPO", "proximal policy optimization, a learning algorithm."],
  ["GAE", "generalized advantage estimation: how much better each action turned out than expected."],
  ["sync", "one process steps the envs one after another."],
  ["async", "each env steps in a process of its own."],
  ["NextStep", "a finished env is reset by the next call of step."],
  ["SameStep", "a finished env is reset within the step that ends it."],
  ["safetensors", "a binary file format for tensors."],
  ["bfloat16", "a 16-bit float with float32's range."],
];

export const termsIn = (text) => TERMS.filter(([term]) => new RegExp(`\\b${term}\\b`, "i").test(text));

// A page marks where they go.
export const termsPlace = () => el("dl", { className: "terms soft" });

export function explainTerms() {
  const place = document.querySelector(".terms");
  if (!place) return;
  place.replaceChildren();
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const seen = new Set();
  while (texts.nextNode()) if (texts.currentNode.parentNode.tagName !== "OPTION") seen.add(texts.currentNode.data);
  place.append(...termsIn([...seen].join(" ")).map(([term, meaning]) => el("div", {}, el("dt", {}, term), el("dd", {}, meaning))));
}
