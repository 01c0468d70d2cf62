"""Builds the policy that a run's settings name, and decides where it runs."""

from typing import Any

from xebench.errors import InputError
from xebench.models import Policy
from xebench.policies import policy_info
from xebench.policies.scripted import ScriptedPolicy
from xebench.running.player import Player
from xebench.running.seat import LocalSeat
from xebench.running.settings import Settings
from xebench.tasks import Task


def given_player(policy: Policy) -> Player:
    try:
        return Player(LocalSeat(policy, policy_info(policy)))
    except TypeError as error:
        raise InputError(str(error)) from None


def open_player(settings: Settings, task: Task, session: dict[str, Any]) -> Player:
    if settings.policy == "custom":
        return _custom(settings, session)
    policy = ScriptedPolicy(task)
    return Player(LocalSeat(policy, policy_info(policy, "scripted")), inline=True)


def _custom(settings: Settings, session: dict[str, Any]) -> Player:
    from xebench.running.child import build_seat
    from xebench.running.process import ProcessSeat

    if not settings.policy_factory:
        raise InputError("--policy custom needs --policy-factory package.module:factory")
    build = build_seat if settings.in_process else ProcessSeat
    return Player(build(settings.policy_factory, session))
