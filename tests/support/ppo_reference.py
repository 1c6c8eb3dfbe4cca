"""PPO's loss in float64 NumPy and SciPy, sharing no code with the kernels."""

import numpy as np
from scipy import special, stats


def network(layers, x):
    for index, layer in enumerate(layers):
        x = x @ np.array(layer["weight"], float) + np.array(layer["bias"], float)
        x = np.tanh(x) if index < len(layers) - 1 else x
    return x


def log_probs_and_entropies(weights, obs, actions):
    head = network(weights["actor"], obs)
    if "log_std" in weights:
        normal = stats.norm(head, np.exp(weights["log_std"]))
        return normal.logpdf(actions).sum(1), normal.entropy().sum(1)
    odds = special.softmax(head, axis=1)
    return np.log(odds[np.arange(len(obs)), actions]), special.entr(odds).sum(1)


def loss_terms(weights, batch, clip):
    """Policy loss, value loss, entropy, approximate KL and clip fraction."""
    log_probs, entropies = log_probs_and_entropies(weights, batch.obs, batch.actions)
    ratio, advantages = np.exp(log_probs - batch.log_probs), stats.zscore(batch.advantages.astype(float))
    limited = np.where(advantages > 0, np.minimum(ratio, 1 + clip), np.maximum(ratio, 1 - clip))
    errors = network(weights["critic"], batch.obs)[:, 0] - batch.returns
    terms = -limited * advantages, errors**2, entropies, ratio - 1 - np.log(ratio), abs(ratio - 1) > clip
    return np.mean(terms, axis=1)
