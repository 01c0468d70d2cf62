"""The YAM falls when its power is cut. The driver is built as for a real arm."""

import numpy as np
import pytest

from arms_support import build_arm
from xebench.body import Operator
from xebench_adapters.arms import yam
from xebench_adapters.contract import wait_for
from xebench_adapters.emulators.arm_yam import YamEmulator


class Person(Operator):
    def __init__(self, *answers, spaces=0):
        self.answers, self.spaces, self.heard = list(answers), spaces, []

    def confirm(self, question):
        self.heard.append(question)
        answer = self.answers.pop(0) if self.answers else False
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def warn(self, text):
        self.heard.append(text)

    def stop_requested(self):
        self.spaces -= 1
        return self.spaces >= 0


@pytest.fixture
def close(tmp_path, monkeypatch):
    """Raises the arm, closes it, and tells how far from its rest it lost power."""
    robot = YamEmulator()
    monkeypatch.setattr(yam, "_makers_opener", lambda: robot.open)
    monkeypatch.setattr(yam, "WARNING_S", 0.01)
    monkeypatch.setattr(yam, "PARK_SPEED", 1.5)

    def run(person, raised=0.36):
        arm = build_arm("yam", tmp_path, emulate=False, operator=person, serial="A1")
        arm.connect()
        arm.enable()
        rest = arm.position()
        for lift in np.linspace(0, raised, 4):
            arm.command(rest + np.array([0, lift, 0, 0, 0, 0]))
            wait_for(lambda lift=lift: abs(arm.position()[1] - rest[1] - lift) < 0.02)
        arm.stop()
        arm.close()
        return robot.fell_from[1] - rest[1]

    return run


def test_it_parks_once_everyone_is_clear(close):
    assert abs(close(person := Person(True))) < 0.1
    assert len(person.heard) == 1


def test_it_does_not_move_when_somebody_is_holding_it(close):
    assert close(Person(False, True)) > 0.3


@pytest.mark.parametrize("answers", [(), (KeyboardInterrupt(), OSError())])
def test_with_nobody_to_answer_it_warns_and_parks_rather_than_fall(close, answers):
    assert abs(close(person := Person(*answers))) < 0.1
    assert "stand clear" in person.heard[-1]


def test_space_stops_the_parking_and_the_arm_stays_up_until_it_is_held(close):
    assert close(Person(True, True, spaces=1)) > 0.3


def test_an_arm_that_never_left_its_rest_asks_nothing(close):
    close(person := Person(), raised=0)
    assert not person.heard
