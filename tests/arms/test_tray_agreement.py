"""The scorer against the simulator's true state. Its limits were set on seeds below 1000."""

import pytest

from arms_scenes import KINDS, play


def disagreements(seeds, width):
    played = {seed: play(seed, width)[:3] for seed in seeds}
    false = [(seed, kind) for seed, (kind, truth, verdict) in played.items() if verdict > truth]
    missed = [(seed, kind) for seed, (kind, truth, verdict) in played.items() if truth > verdict]
    successes = sum(truth for _, truth, _ in played.values())
    print(f"{len(played)} scenes, {successes} true successes; false: {false}; missed: {missed}")
    assert len(played) / 4 < successes < len(played) * 3 / 4
    return false, missed


def test_it_agrees_with_the_simulator_on_one_scene_of_each_kind():
    false, missed = disagreements(range(len(KINDS)), 320)
    assert not false and len(missed) <= 1


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_it_agrees_with_the_simulator_on_99_percent_of_500_scenes():
    false, missed = disagreements(range(10_000, 10_500), 640)
    assert not false and len(missed) <= 5
