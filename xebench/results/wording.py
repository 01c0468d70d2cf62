"""Figures as text, the same on the terminal and in the report."""

from xebench.results.cohort import Spread, Tally, Throughput
from xebench.results.stats import ALPHA, Interval


def figure(value: float | None, unit: str = "") -> str:
    return "n/a" if value is None else f"{value:.1f}{unit}"


def span(interval: Interval | None, unit: str = "") -> str:
    return "n/a" if interval is None else f"{interval[0]:.1f} to {interval[1]:.1f}{unit}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def tally(body: Tally) -> str:
    text = f"{body.successes}/{body.valid_trials}"
    if body.invalid_trials:
        attempts = body.valid_trials + body.invalid_trials
        text += f", {body.invalid_trials} invalid ({body.successes}/{attempts} of all attempts)"
    return text


def pace(throughput: Throughput) -> str:
    low, high = throughput.interval
    return f"{throughput.ratio:.2f}× ({low:.2f} to {high:.2f})"


def headline(spread: Spread) -> str:
    """σ never stands without the mean, the count and the bodies."""
    if not spread.coverage:
        return "No σ: no body is eligible."
    bodies = f"{spread.coverage} {'body' if spread.coverage == 1 else 'bodies'}"
    rest = f"mean {figure(spread.mean_success_pct, '%')}, {bodies}: {', '.join(spread.body_ids)}"
    if spread.sigma_pp is None:
        return f"No σ from one body; {rest}"
    return f"σ {spread.sigma_pp:.1f} points (95%: {span(spread.sigma_interval_pp)}), {rest}"


def reading(spread: Spread) -> str:
    """What the σ means beside chance."""
    if (p := spread.alike_p_value) is None:
        return ""
    verdict = "The bodies differ" if p < ALPHA else "These trials cannot tell the bodies apart"
    return (
        f"{verdict} ({p_value(p)}). Identical bodies would show a σ of "
        f"{figure(spread.chance_sigma_pp)} by chance, and over "
        f"{figure(spread.chance_sigma_95_pp)} one time in 20."
    )
