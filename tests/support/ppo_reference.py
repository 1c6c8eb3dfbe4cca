"""PPO's loss in float64 NumPy and SciPy, sharing no code with the kernels."""

import numpy as np
from scipy import special, stats


def network(layers, x, activation="tanh"):
    for index, layer in enumerate(layers):
        x = x @ np.array(layer["weight"], float) + np.array(layer["bias"], float)
        if index < len(layers) - 1:
            x = np.tanh(x) if activation == "tanh" else x.clip(0)
    return x


def log_probs_and_entropies(weights, obs, actions, activation="tanh"):
    head = network(weights.get("trunk", []) + weights["actor"], obs, activation)
    if "log_std" in weights:
        normal = stats.norm(head, np.exp(weights["log_std"]))
        return normal.logpdf(actions).sum(1), normal.entropy().sum(1)
    odds = special.softmax(head, axis=1)
    return np.log(odds[np.arange(len(obs)), actions]), special.entr(odds).sum(1)


def loss_terms(weights, batch, clip, activation="tanh"):
    """Policy loss, value loss, entropy, approximate KL and clip fraction."""
    log_probs, entropies = log_probs_and_entropies(weights, batch.obs, batch.actions, activation)
    ratio, advantages = np.exp(log_probs - batch.log_probs), stats.zscore(batch.advantages.astype(float))
    limited = np.where(advantages > 0, np.minimum(ratio, 1 + clip), np.maximum(ratio, 1 - clip))
    errors = (
        network(weights.get("trunk", []) + weights["critic"], batch.obs, activation)[:, 0] - batch.returns
    )
    terms = -limited * advantages, errors**2, entropies, ratio - 1 - np.log(ratio), abs(ratio - 1) > clip
    return np.mean(terms, axis=1)
