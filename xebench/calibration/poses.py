"""Teaches a rig's poses, and tries each one before it is kept."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from xebench.calibration.jogging import HELP, QUIT, Jogger
from xebench.calibration.joint_order import check_order, order_notice
from xebench.calibration.session_file import keep_earlier
from xebench.errors import Halt, InputError, OperatorStop, UnknownName
from xebench.models import Action, Event
from xebench.rig.adapter import HOME_WITHIN
from xebench.rig.assembly import Assembly
from xebench.rig.devices import Vector
from xebench.rig.motions import Motions
from xebench.rig.polling import Poller, confirm_motion
from xebench.rig.poses import Grasp, Poses, home_shift, save_poses
from xebench.rig.trajectory import Segment
from xebench.sensors import KEY_READERS, KEY_ROLES
from xebench.stopping.interrupts import Interrupts
from xebench.tasks import KeyLayout, TableLayout, Task
from xebench.tasks.layout import REFERENCE_TABLE

SETTLE_S = 0.3
LEAST_GRASP_RAD = 0.1
GRASP_WITHIN_M = 0.2
MARGIN_STROKE_S = 0.8
THIN_MARGIN = 0.1
"""A press with less than this share of its stroke to spare gets a warning."""
OWN_JOINT_RAD = 0.002
"""A joint that a press moves further than this belongs to that press."""


class Teacher:
    """Leads a person through teaching the poses that a task needs, and tries each one.

    With no `show` nobody is there, and a body that is not real tries its computed poses.
    With names in `only`, the other poses are kept.
    """

    def __init__(
        self,
        assembly: Assembly,
        task: Task,
        interrupts: Interrupts,
        show: Callable[[str], None] | None,
        only: Collection[str] = (),
    ) -> None:
        self.path = assembly.bench.record("poses")
        self.taught: list[str] = []
        self.margins: dict[str, dict[str, float]] = {}
        """By finger: how far its press goes on after the key registers, in `rad` of the joint that
        moves most and as a `share` of the stroke."""
        self._assembly, self._task, self._show = assembly, task, show
        self._followers, self._operator = assembly.followers, assembly.bench.operator
        self._real = any(t.gate.actuator.info.origin == "real" for t in self._followers.values())
        self._poller = Poller.for_assembly(assembly, interrupts)
        self._poller.sink = self._note
        self._jogger = Jogger(self._poller, self._followers)
        layout = assembly.bench.layout
        self._table = layout if isinstance(layout, TableLayout) else REFERENCE_TABLE
        self._presses: list[Any] = []
        self._down: set[Any] = set()
        if not (task.fingers or task.objects):
            raise InputError(f"{task.id} needs no poses; name another --task")
        for role in ("hand", *task.devices):
            if not any(device.info.role == role for device in assembly.devices.values()):
                raise InputError(f"{task.id} needs a {role}, and {assembly.path} has none; add one")
        try:
            self._kept = assembly.taught_poses()
        except InputError as error:
            # An emulated rig has records of its own. A simulated one shares the rig file's.
            if not (self._real or assembly.bench.emulate):
                raise InputError(
                    f"{self.path} holds another body's poses, which a rehearsal does not replace; "
                    "move it away, or copy the rig file to another name"
                ) from None
            cause = str(error).rpartition("; ")[0] or str(error)
            if only:
                raise InputError(
                    f"{cause}; --only can keep none of its poses, so leave it out to teach them all"
                ) from None
            self._operator.warn(f"starting afresh: {cause}")
            self._kept = Poses()
        self._known = assembly.computed_poses().updated(self._kept)
        self._wanted = self._choose(only)

    def _choose(self, only: Collection[str]) -> set[str]:
        """The names of the poses to teach. A finger's name stands for its press."""
        task, known = self._task, self._known
        poses: dict[str, object] = {"rest": known.rest} if task.fingers else {}
        poses |= {finger: known.pressed.get(finger) for finger in task.fingers}
        if task.objects:
            poses |= {"open": known.open} | (
                {"home": known.home} if "arm" in self._followers else {}
            )
            poses |= {name: known.grasps.get(name) for name in task.objects.values()}
        wanted = {name.removesuffix(" pressed") for name in only} or set(poses)
        for name in sorted(wanted - poses.keys()):
            raise UnknownName("pose", name, poses)
        if untaught := [name for name, pose in poses.items() if not (pose or name in wanted)]:
            raise InputError(f"{', '.join(untaught)} must be taught too; leave --only out")
        return wanted

    def teach(self) -> Poses:
        """The whole record. Nothing is saved yet."""
        self._assembly.prepare(self._task.trial_object(1))
        notice = order_notice(self._followers.values())
        if self._task.fingers and "rest" not in self._wanted:
            notice += " The hand then moves to its rest pose."
        self._enable(f"The motors are about to be switched on where they stand.{notice}")
        check_order(self._followers.values(), self._jogger, self._poller)
        if self._show:
            self._operator.tell(HELP)
        poses = self._kept
        if self._task.fingers:
            poses = poses.updated(self._key_poses())
        if self._task.objects:
            poses = poses.updated(self._grasp_poses())
        return poses

    def save(self, poses: Poses) -> Path | None:
        """Returns where the earlier record is kept, if there was another."""
        earlier = keep_earlier(self.path) if self.path.exists() and poses != self._kept else None
        shift = self._assembly.file.layout_shift or 0.0
        if poses.home and "home" not in self._wanted:
            shift = home_shift(self.path) or 0.0
        save_poses(self.path, self._assembly.actuators, self._assembly.joint_names, poses, shift)
        return earlier

    def _enable(self, what: str, after_stop: bool = False) -> None:
        if self._real or after_stop or self._operator.present:
            self._poller.interrupts.blocking(confirm_motion, self._operator, what)
        for role in ("hand", "arm") if self._task.objects else ("hand",):
            if role in self._followers:
                self._followers[role].gate.open(self._poller.clock.now_ns())

    def _key_poses(self) -> Poses:
        hand, known = self._followers["hand"], self._known
        advice = "rest: each fingertip 1 cm above the middle of its key"
        ask = "rest" in self._wanted
        self._settle_on(advice, {"hand": known.rest}, lambda: self._unready("hand"), ask)
        rest = hand.gate.sent.tolist()
        new_rest = rest != known.rest
        layout = self._assembly.bench.layout
        keys = layout.keys if isinstance(layout, KeyLayout) else {}
        pressed = dict(known.pressed)
        for finger in self._task.fingers:
            if not (new_rest or finger in self._wanted):
                continue
            key = keys.get(finger)
            self._settle_on(
                f"{finger} pressed: hold {_name(key)} down, a little past where it registers",
                {"hand": self._press_from(rest, finger)},
                lambda finger=finger, key=key: self._try_press(rest, finger, key),  # type: ignore[misc]
                ask=finger in self._wanted,
                after_limp=partial(self._rest_other_fingers, rest, finger),
            )
            pressed[finger] = hand.gate.sent.tolist()
            self._carry_on(lambda: self._jogger.go(hand, [rest]))
        return Poses(rest=rest, pressed=pressed)

    def _press_from(self, rest: list[float], finger: str) -> list[float] | None:
        """The known press, with the joints that it leaves alone at a new rest pose."""
        before, pose = self._known.rest, self._known.pressed.get(finger)
        if not (before and pose):
            return pose
        own = np.abs(np.subtract(pose, before)) > OWN_JOINT_RAD
        return list(np.where(own, pose, rest).tolist())

    def _rest_other_fingers(self, rest: list[float], finger: str) -> None:
        """All of a limp hand's fingers droop, and a press must move only its own."""
        hand = self._followers["hand"]
        what = "Let go. The hand is about to move."
        self._poller.interrupts.blocking(confirm_motion, self._operator, what)
        if any(own := [finger in name for name in hand.gate.actuator.joints.names]):
            self._jogger.go(hand, [np.where(own, hand.gate.sent, rest)])

    def _grasp_poses(self) -> Poses:
        hand, arm, known = self._followers["hand"], self._followers.get("arm"), self._known
        opened, home, grasps = known.open or [], known.home, dict(known.grasps)
        if "open" in self._wanted:
            self._settle_on("open: the fingers straight", {"hand": known.open}, lambda: None)
            opened = hand.gate.sent.tolist()
        if arm and "home" in self._wanted:
            if self._kept.home and home_shift(self.path) != self._table.shift:
                self._operator.warn("the kept home pose is for another layout_shift; not using it")
                home = self._assembly.computed_poses().home
            x, y, z = (f"{100 * value:g}" for value in self._table.home)
            advice = f"home: the palm down, {z} cm above x = {x} cm, y = {y} cm from the arm's base"
            self._settle_on(advice, {"arm": home}, lambda: self._unready("arm"))
            home = arm.gate.sent.tolist()
        for thing, grasp_type in self._task.objects.items():
            if grasp_type in self.taught or grasp_type not in self._wanted:
                continue
            before = known.grasps.get(grasp_type)
            offset = before.offset if before else Grasp([]).offset
            self._settle_on(
                f"{grasp_type}: put the {thing} in the middle of zone A, bring the palm to it "
                "and close the hand on it",
                {"hand": before.closed if before else None} | ({"arm": None} if arm else {}),
                lambda thing=thing, known=bool(before): self._try_grasp(opened, thing, known),  # type: ignore[misc]
            )
            grasps[grasp_type] = Grasp(hand.gate.sent.tolist(), self._offset(thing) or offset)
            self._carry_on(lambda: self._jogger.go(hand, [opened]))
        return Poses(open=opened, grasps=grasps, home=home if "home" in self._wanted else None)

    def _settle_on(
        self,
        advice: str,
        known: dict[str, list[float] | None],
        fault: Callable[[], str | None],
        ask: bool = True,
        after_limp: Callable[[], None] = lambda: None,
    ) -> None:
        """Return with the body in a pose that the person accepts and `fault` finds sound.

        Without `ask`, the known pose is tried, and the person is asked only if it fails.
        """
        name = advice.partition(":")[0]

        def go_to_known() -> None:
            if not any(known.values()):
                raise ValueError(f"no {name} pose is known yet")
            for role, pose in known.items():
                if pose:
                    self._jogger.go(self._followers[role], [pose])

        def attempt() -> str | None:
            if self._show is None or not ask:
                go_to_known()
            else:
                while (key := self._jogger.until_command(self._show)) in "gl":
                    if key == "g":
                        go_to_known()
                    elif "hand" in known:
                        self._jogger.pose_limp(self._followers["hand"])
                        after_limp()
                        self._operator.tell("It holds. Jog it further, or accept it with Enter.")
                if key == "q":
                    raise Halt(QUIT)
            self._poller.pause(SETTLE_S)
            return fault()

        while True:
            if self._show and ask:
                self._jogger.offer(list(known))
                self._operator.tell(f"Teach {advice}.")
            if (why := self._carry_on(attempt)) is None:
                self.taught += [name] * ask
                return
            if self._show is None:
                raise Halt(f"{name}: {why}; teach it at a terminal")
            or_go = ", or press g for the known pose" * any(known.values())
            self._operator.tell(f"Not accepted: {why}. Move it{or_go}, and then Enter.")
            ask = True

    def _carry_on(self, step: Callable[[], str | None]) -> str | None:
        """Why the step failed. After a stop, what was taught so far is not lost."""
        try:
            return step()
        except ValueError as error:
            return str(error)
        except OperatorStop:
            self._enable("Stopped. The motors will go on again where they stand.", after_stop=True)
            return "it was stopped"

    def _unready(self, role: str) -> str | None:
        """What would keep a trial from starting in this pose."""
        gate = self._followers[role].gate
        errors = np.abs(gate.actuator.position() - gate.sent)
        if errors.max() > HOME_WITHIN[role]:
            return f"{gate.actuator.joints.names[errors.argmax()]} is {errors.max():.2f} rad off"
        keys = [device for role in KEY_ROLES for device in self._assembly.with_role(role)]
        held = (device.unready() for device in keys)
        return next(filter(None, held), None) or (self._held() if self._down else None)

    def _held(self) -> str:
        return f"{' and '.join(sorted(map(_name, self._down))) or 'no key'} is down"

    def _try_press(self, rest: list[float], finger: str, key: object) -> str | None:
        """Play the softest and the hardest press, exactly as a run would."""
        hand = self._followers["hand"]
        if len(self._down) != 1 or key not in (None, *self._down):
            return f"{self._held()}, and it should be {_name(key)} alone"
        (key,), pose = self._down, hand.gate.sent.tolist()
        motions = Motions(Poses(rest=rest, pressed={finger: pose}), self._followers)
        self._jogger.go(hand, [rest])
        for strength in (0.0, 1.0):
            self._poller.pause(SETTLE_S)
            self._presses.clear()
            press = motions.plan(Action("press", {"finger": finger, "strength": strength}))
            self._jogger.play(hand, press.segments["hand"])
            self._poller.pause(SETTLE_S)
            if self._presses != [key] or self._down:
                got = ", ".join(map(_name, self._presses)) or "nothing"
                why = f"a trial press gave {got}, and then {self._held()}; go a little deeper"
                self._jogger.go(hand, [pose])
                return why
        self._tell_margin(finger, np.array(rest), np.array(pose))
        return None

    def _tell_margin(self, finger: str, rest: Vector, pose: Vector) -> None:
        """Press slowly, and see how much of the stroke is left once the key is reported.

        It goes by the targets, so a slow joint or key makes the margin seem smaller than it is.
        """
        hand, stroke = self._followers["hand"], pose - rest
        hand.start([Segment(pose, MARGIN_STROKE_S)], self._poller.clock.now_ns())
        self._poller.until(lambda: bool(self._down) or not hand.moving)
        left_rad = float(np.abs(pose - hand.gate.sent).max())
        self._poller.until(lambda: not hand.moving)
        share = left_rad / float(np.abs(stroke).max())
        self.margins[finger] = {"rad": left_rad, "share": share}
        text = f"{finger} goes {left_rad:.2f} rad ({share:.0%}) past where its key registers"
        if share < THIN_MARGIN:
            self._operator.warn(f"{text}; it may miss, so teach it deeper with --only {finger}")
        else:
            self._operator.tell(f"Margin: {text}.")

    def _try_grasp(self, opened: list[float], thing: str, has_offset: bool) -> str | None:
        if np.abs(self._followers["hand"].gate.sent - opened).max() < LEAST_GRASP_RAD:
            return "the hand is still open"
        arm = self._followers.get("arm")
        needs_offset = arm and arm.gate.arm and thing in self._table.object_heights
        if needs_offset and not has_offset and self._offset(thing) is None:
            return f"the palm is not at the {thing} in zone A"
        return None

    def _offset(self, thing: str) -> tuple[float, float, float] | None:
        """Where the object in zone A is in the palm's frame, if the palm has been brought to it."""
        from scipy.spatial.transform import Rotation

        gate = self._followers["arm"].gate if "arm" in self._followers else None
        if gate is None or gate.arm is None or thing not in self._table.object_heights:
            return None
        position, rotation = gate.arm.palm(gate.sent)
        way = np.array([*self._table.zone, self._table.object_heights[thing] / 2]) - position
        x, y, z = Rotation.from_rotvec(rotation).inv().apply(way).round(4).tolist()
        return (x, y, z) if np.linalg.norm(way) < GRASP_WITHIN_M else None

    def _note(self, events: list[Event]) -> None:
        for event in events:
            if not (reader := KEY_READERS.get(event.topic)):
                continue
            key = reader.key(event.data)
            if reader.is_press(event.data):
                self._presses.append(key)
                self._down.add(key)
            elif reader.is_release(event.data):
                self._down.discard(key)


def _name(key: object) -> str:
    return "its key" if key is None else f"note {key}" if isinstance(key, int) else str(key)
