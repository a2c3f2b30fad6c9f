"""Fitting a ranker: a softmax over each example's candidates, by Adam, starting from the prior."""

import numpy as np

from app.algorithms.auto.examples import LIST_LENGTH, Batch, Example
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.signals import WIDTH
from app.algorithms.kernel import Floats, Longs, fast_kernel

BATCH = 32
MOST_STEPS, MOST_EPOCHS = 3000, 12
RATE = 0.007
# The pull toward the prior, worth this many examples.
CAUTION = 3.0
IDEAL_GAINS = np.cumsum(1 / np.log2(np.arange(LIST_LENGTH) + 2), dtype=np.float32)


def learn(examples: list[Example], prior: Ranker, units: int, seed: int = 0) -> Ranker:
    examples = [example for example in examples if example.gains.any()]
    if not examples:
        return prior._replace(hidden=prior.hidden[:, :0], bias=prior.bias[:0], output=prior.output[:0])
    random = np.random.default_rng(seed)
    examples = [examples[at] for at in random.permutation(len(examples))]
    sample = Batch.of(examples[:500]).signals
    mean, spread = sample.mean(axis=0, dtype=np.float64).astype(np.float32), sample.std(axis=0) + 0.2
    # The first column is the linear part, and the last row is the bias. All act on standardised signals.
    weights = random.normal(0, WIDTH**-0.5, (WIDTH + 2, units + 1)).astype(np.float32)
    weights[WIDTH:], weights[:WIDTH, 0] = 0, prior.linear * spread
    anchor = np.zeros_like(weights)
    anchor[:, 0] = weights[:, 0]
    speed, energy = np.zeros_like(weights), np.zeros_like(weights)
    batches = -(-len(examples) // BATCH)
    steps = min(MOST_STEPS, max(MOST_EPOCHS * batches, 100))
    for step in range(1, steps + 1):
        first = step % batches * BATCH
        batch = Batch.of(examples[first : first + BATCH])
        gradient = _gradient(_unscaled(weights, mean, spread), batch)
        gradient[:WIDTH] = (gradient[:WIDTH] - mean[:, None] * gradient[WIDTH]) / spread[:, None]
        gradient += CAUTION / len(examples) * (weights - anchor)
        speed += 0.1 * (gradient - speed)
        energy += 0.01 * (gradient**2 - energy)
        rate = RATE * min(1, 1.5 * (1 - step / steps)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * speed / (np.sqrt(energy) + 1e-6)
        weights[np.abs(weights) < 1e-8] = 0
    return _unscaled(weights, mean, spread)


def _unscaled(weights: Floats, mean: Floats, spread: Floats) -> Ranker:
    scaled = weights[:WIDTH] / spread[:, None]
    bias = weights[WIDTH, 1:] - mean @ scaled[:, 1:]
    return Ranker(scaled[:, 0].copy(), scaled[:, 1:].copy(), bias, weights[-1, 1:].copy())


def _gradient(ranker: Ranker, batch: Batch) -> Floats:
    """Of −Σ target · log softmax(score) over the total target, laid out like the weights.

    An answer's target is what it could add to NDCG, so that a large order does not outvote the others.
    """
    signals, gains, starts, sizes, relevant = batch
    targets = gains / IDEAL_GAINS[np.minimum(relevant, LIST_LENGTH) - 1].repeat(sizes)
    sums = signals @ np.column_stack((ranker.linear, ranker.hidden))
    last_rows = _propagate_back(sums, targets / targets.sum(), starts, sizes, ranker.bias, ranker.output)
    gradient: Floats = np.vstack((signals.T @ sums, last_rows))
    return gradient


@fast_kernel
def _propagate_back(
    sums: Floats, targets: Floats, starts: Longs, sizes: Longs, bias: Floats, output: Floats
) -> Floats:
    """Turns each weighted sum into the loss's slope in it, and returns the slopes in `bias` and `output`."""
    odds, zero = np.empty(len(sums), np.float32), np.float32(0)
    for row in range(len(sums)):
        score = sums[row, 0]
        for unit in range(len(bias)):
            score += max(sums[row, unit + 1] + bias[unit], zero) * output[unit]
        odds[row] = score
    slopes = np.zeros((2, len(bias) + 1), np.float32)
    for example in range(len(starts)):
        first, end = starts[example], starts[example] + sizes[example]
        odds[first:end] = np.exp(np.maximum(odds[first:end] - odds[first:end].max(), np.float32(-30)))
        scale = targets[first:end].sum() / odds[first:end].sum()
        for row in range(first, end):
            sums[row, 0] = error = odds[row] * scale - targets[row]
            for unit in range(len(bias)):
                layer = max(sums[row, unit + 1] + bias[unit], zero)
                sums[row, unit + 1] = slope = error * output[unit] * np.float32(layer > 0)
                slopes[0, unit + 1] += slope
                slopes[1, unit + 1] += error * layer
    return slopes
