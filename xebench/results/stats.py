"""Intervals and tests. Shares run from 0 to 1, and every interval is a nominal 95%.

numpy and scipy are imported late, and `scipy.stats`, which takes half a second, not at all.
"""

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

ALPHA = 0.05
Z = statistics.NormalDist().inv_cdf(1 - ALPHA / 2)

_PERMUTATIONS = 20_000
_SMALLEST_P = 1e-4
"""Below this, the test's tail is too rough to bound σ by."""
_RESAMPLES = 2_000
_LARGEST_RESAMPLE = 120

Interval = tuple[float, float]


class Count(NamedTuple):
    """A number of successes among a number of valid trials."""

    successes: int
    trials: int

    @property
    def rate(self) -> float:
        return self.successes / self.trials


def wilson(count: Count) -> Interval:
    successes, trials = count
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * (1 - count.rate) + Z**2 / 4) / (trials + Z**2)
    return (centre - half if successes else 0.0, centre + half if successes < trials else 1.0)


def sigma(counts: Sequence[Count]) -> float:
    return statistics.pstdev(count.rate for count in counts)


def chance_sigma(counts: Sequence[Count]) -> tuple[float, float]:
    """The mean and the 95th percentile of σ, were every body's true rate their mean."""
    from scipy.special import chdtri, poch

    bodies, rate = len(counts), statistics.fmean(count.rate for count in counts)
    variance = rate * (1 - rate) * statistics.fmean(1 / count.trials for count in counts)
    mean = math.sqrt(2 * variance / bodies) * float(poch((bodies - 1) / 2, 0.5))
    return mean, math.sqrt(variance / bodies * chdtri(bodies - 1, ALPHA))


def sigma_interval(counts: Sequence[Count]) -> Interval:
    """For the σ of these bodies' true rates.

    Noise inflates σ, so the lower end inverts a noncentral chi-square. It is above 0 exactly when
    `alike_p` says that the bodies differ. The upper end uses that the σ seen is at least the true
    σ plus the noise along one direction.
    """
    from scipy.special import chdtri, chndtrinc

    bodies, seen = len(counts), sigma(counts)
    mean = statistics.fmean(count.rate for count in counts)
    # Two added successes and failures keep a body at 0 or 100% from looking free of noise.
    variances = [(k + 2) * (n - k + 2) / (n + 4) ** 3 for k, n in counts]
    weights = [(count.rate - mean) ** 2 for count in counts]
    weighted = math.fsum(v * w for v, w in zip(variances, weights, strict=True))
    noise = max(statistics.fmean(variances), weighted / math.fsum(weights) if seen else 0)
    statistic, low = bodies * seen**2 / noise, 0.0
    if (p := alike_p(counts)) < ALPHA:
        low = min(_least_sigma(counts, p), seen)
        if statistic > chdtri(bodies - 1, ALPHA / 2):
            centrality = chndtrinc(statistic, bodies - 1, 1 - ALPHA / 2)
            low = max(low, math.sqrt(centrality * noise / bodies))
    largest = math.sqrt(bodies // 2 * (bodies - bodies // 2)) / bodies
    return low, min(seen + Z * math.sqrt(max(variances) / bodies), largest)


def _least_sigma(counts: Sequence[Count], p: float) -> float:
    """The least true σ that explains a p-value under ALPHA. It falls to 0 as p rises to ALPHA.

    The test's noncentrality is at most bodies × σ² over the variance of the best-measured body.
    """
    from scipy.special import chdtri, chndtrinc

    freedom = len(counts) - 1
    centrality = chndtrinc(chdtri(freedom, max(p, _SMALLEST_P)), freedom, 1 - ALPHA)
    rate = sum(k for k, _ in counts) / sum(n for _, n in counts)
    return math.sqrt(centrality * rate * (1 - rate) / max(n for _, n in counts) / len(counts))


def alike_p(counts: Sequence[Count]) -> float:
    """The p-value of "all bodies have one true rate", by Pearson's statistic.

    Where a count is expected to be under 5, seeded permutations replace the chi-square curve.
    """
    return _alike_p(tuple(sorted(counts)))


@lru_cache(maxsize=1024)
def _alike_p(counts: tuple[Count, ...]) -> float:
    import numpy as np
    from scipy.special import chdtrc

    successes, trials = np.array(counts).T
    rate = successes.sum() / trials.sum()
    if rate in (0, 1):
        return 1.0
    expected = rate * trials
    weights = 1 / (expected * (1 - rate))
    seen = (successes - expected) ** 2 @ weights
    if min(rate, 1 - rate) * trials.min() >= 5:
        return float(chdtrc(len(counts) - 1, seen))
    draws = max(_RESAMPLES, _PERMUTATIONS * 3 // len(counts))
    dealt = np.random.default_rng(0).multivariate_hypergeometric(trials, successes.sum(), draws)
    as_far = np.count_nonzero((dealt - expected) ** 2 @ weights >= seen - 1e-9)
    return float((as_far + 1) / (draws + 1))


def ratio_interval(above: Sequence[float], below: Sequence[float]) -> Interval:
    """A seeded percentile bootstrap of the ratio of two samples' means."""
    import numpy as np

    ratios = _resampled_means(above, 0) / _resampled_means(below, 1)
    low, high = np.quantile(ratios, [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def _resampled_means(sample: Sequence[float], seed: int) -> Any:
    """A large sample is resampled m out of n, and the spread is scaled back to n."""
    import numpy as np

    values, size = np.sort(sample), min(len(sample), _LARGEST_RESAMPLE)
    picks = np.random.default_rng(seed).integers(len(values), size=(size, _RESAMPLES))
    means, mean = values.take(picks).mean(axis=0), values.mean()
    return mean + (means - mean) * math.sqrt(size / len(values))


class Paired(NamedTuple):
    """Pairs of trials on one scene, counted by who succeeded."""

    both: int = 0
    only_a: int = 0
    only_b: int = 0
    neither: int = 0


UNPAIRED = Paired()


def difference_interval(a: Count, b: Count, paired: Paired = UNPAIRED) -> Interval:
    """Newcombe's interval for a's rate less b's. `paired` may be any part of the trials."""
    both, only_a, only_b, neither = paired
    margins = (both + only_a) * (only_b + neither) * (both + only_b) * (only_a + neither)
    agreement: float = both * neither - only_a * only_b
    if agreement > 0:
        agreement = max(agreement - sum(paired) / 2, 0)
    correlation = agreement * sum(paired) / math.sqrt(margins * a.trials * b.trials or math.inf)
    (a_low, a_high), (b_low, b_high) = wilson(a), wilson(b)

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(x * x + y * y - 2 * correlation * x * y, 0))

    gap = a.rate - b.rate
    below, above = reach(a.rate - a_low, b_high - b.rate), reach(a_high - a.rate, b.rate - b_low)
    return gap - below, gap + above


def mean_interval(
    values: Sequence[float], intervals: Sequence[Interval], covariance: float = 0
) -> Interval:
    """For the mean of estimates. `covariance` is summed over all ordered pairs of two of them."""
    below, above = (
        math.sqrt(math.dist(values, ends) ** 2 + Z**2 * max(covariance, 0)) / len(values)
        for ends in zip(*intervals, strict=True)
    )
    return statistics.fmean(values) - below, statistics.fmean(values) + above


def exact_p(a: Count, b: Count, paired: Paired = UNPAIRED) -> float:
    """The two-sided exact test of equal rates: Fisher's with no pairs, McNemar's with only pairs.

    By chance alone, each pair with one success is a coin toss, and the other successes are dealt
    at random among the trials that have no partner.
    """
    import numpy as np

    tosses = paired.only_a + paired.only_b
    chances = np.exp([_log_comb(tosses, k) - tosses * math.log(2) for k in range(tosses + 1)])
    if single := a.trials + b.trials - 2 * sum(paired):
        dealt = a.successes + b.successes - 2 * paired.both - tosses
        own = a.trials - sum(paired)
        ways = [_log_comb(own, k) + _log_comb(single - own, dealt - k) for k in range(dealt + 1)]
        chances = np.convolve(chances, np.exp(np.array(ways) - _log_comb(single, dealt)))
    as_rare = chances <= chances[a.successes - paired.both] * (1 + 1e-7)
    return min(float(chances[as_rare].sum()), 1.0)


def _log_comb(n: int, k: int) -> float:
    """The logarithm of the number of ways to choose k of n."""
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if k <= n else -math.inf


def trials_to_tell(a: float, b: float) -> int | None:
    """The trials on each side that tell two true rates apart four times in five (Fleiss)."""
    if a == b:
        return None
    gap, mean = abs(a - b), (a + b) / 2
    power = statistics.NormalDist().inv_cdf(0.8) * math.sqrt(a * (1 - a) + b * (1 - b))
    plain = ((Z * math.sqrt(2 * mean * (1 - mean)) + power) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)
