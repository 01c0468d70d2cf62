"""Figures as text, the same on the terminal and in the report."""

from typing import Any

from xebench.results.cohorts.figures import Spread, Tally, Throughput
from xebench.results.stats import ALPHA, Interval


def figure(value: float | None, unit: str = "") -> str:
    return "n/a" if value is None else f"{value:.1f}{unit}"


def span(interval: Interval | None, unit: str = "") -> str:
    """A lower end above 0 never reads as 0."""
    if interval is None:
        return "n/a"
    low, high = interval
    return f"{low:{'.1g' if 0 < low < 0.05 else '.1f'}} to {high:.1f}{unit}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def tally(body: Tally) -> str:
    text = f"{body.successes}/{body.valid_trials}"
    if body.invalid_trials:
        attempts = body.valid_trials + body.invalid_trials
        text += f", {body.invalid_trials} invalid ({body.successes}/{attempts} of all attempts)"
    return text


def adapter_parts(disclosure: dict[str, Any]) -> list[str]:
    """A line for each field of a body's adapter, from `setup.adapter_disclosure`."""
    fields = ((name, ", ".join(_settings(v))) for name, v in disclosure.items() if name != "id")
    return [f"{name}: {text}" for name, text in fields if text] or ["not recorded"]


def _settings(value: Any, key: str = "") -> list[str]:
    """Each setting in nested tables, under its dotted key."""
    if isinstance(value, list):
        value = " ".join(text for item in value for text in _settings(item))
    if not isinstance(value, dict):
        return [f"{key} {value}".strip()]
    inner = ((f"{key}.{name}".lstrip("."), v) for name, v in value.items() if name != "driver")
    return [text for name, item in inner for text in _settings(item, name)] or [key] * bool(key)


def pace(throughput: Throughput) -> str:
    low, high = throughput.interval
    device = throughput.teleop_device or "an unrecorded device"
    return f"{throughput.ratio:.2f}× ({low:.2f} to {high:.2f}), teleop by {device}"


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
    if spread.mean_success_pct in (0, 100):
        outcome = "succeeded" if spread.mean_success_pct else "failed"
        return f"These trials cannot tell the bodies apart, because every one {outcome}."
    verdict = "The bodies differ" if p < ALPHA else "These trials cannot tell the bodies apart"
    return (
        f"{verdict} ({p_value(p)}). Identical bodies would show a σ of about "
        f"{figure(spread.chance_sigma_pp)} by chance."
    )


def date(utc: str | None) -> str:
    """A run's `date`, to the minute."""
    return f"{utc[:10]} {utc[11:16]} UTC" if utc else "undated"
