"""Opens the body that a run's settings name, and checks it against the session file."""

from typing import Any

from xebench.body import BodyInfo, Operator, Origin
from xebench.errors import InputError, XebenchError, describe
from xebench.loading import load_factory
from xebench.models import Adapter
from xebench.results.session import Session, body_of, require_calibrated, require_same_devices
from xebench.results.tracker_calibration import (
    read_tracker_calibration,
    require_measured,
    require_same_tracker,
)
from xebench.running.adapter_abilities import AdapterAbilities
from xebench.running.settings import Settings
from xebench.tasks import Task

_METHODS = ("reset", "observe", "execute", "close")


def open_adapter(
    settings: Settings,
    task: Task,
    session: dict[str, Any],
    operator: Operator,
    watched: frozenset[str] = frozenset(),
) -> Adapter:
    """`watched` has the image topics that the policy needs, which a simulation then renders."""
    if settings.adapter in (None, "mock"):
        return _open_rig(settings, task, session, operator, watched)
    if settings.realtime:
        raise InputError("--realtime applies to simulated rigs; an adapter keeps its own time")
    factory = load_factory(str(settings.adapter))
    try:
        adapter: Adapter = factory(session)
    except XebenchError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the adapter factory {settings.adapter} failed: {describe(error)}"
        ) from error
    if missing := [name for name in _METHODS if not callable(getattr(adapter, name, None))]:
        raise InputError(f"what {settings.adapter} returned lacks {', '.join(missing)}; add them")
    return adapter


def _open_rig(
    settings: Settings,
    task: Task,
    session: dict[str, Any],
    operator: Operator,
    watched: frozenset[str],
) -> Adapter:
    from xebench.rig.adapter import Rig
    from xebench.rig.assembly import Assembly
    from xebench.rig.staging import Staging

    assembly = Assembly(
        settings.rig or "mock",
        task,
        emulate=settings.emulate,
        realtime=settings.realtime or settings.policy == "teleop",
        operator=operator,
        staging=Staging(settings.scenes, settings.scene_settings, settings.cameras, watched),
    )
    if settings.policy == "teleop":
        assembly.choose_controller(settings.operator)
    else:
        assembly.drop_controllers()
    for device in assembly.devices.values():
        _check_origin(settings, device.info.origin)
    bench, trackers = assembly.bench, assembly.with_role("tracker")
    for tracker in trackers:
        bench.tracker_calibration = read_tracker_calibration(session) or bench.tracker_calibration
        require_measured(bench.tracker_calibration, tracker.info.origin)
    assembly.connect()
    try:
        for tracker in trackers:
            require_same_tracker(session, tracker.info.identity, tracker.health().get("map_id", ""))
        return Rig(assembly, task)
    except BaseException:
        assembly.close()
        raise


def _check_origin(settings: Settings, origin: Origin) -> None:
    if settings.simulated_only and origin not in ("sim", "mock"):
        problem = "has real devices" if settings.rig else "lacks `simulated = True`"
        body = settings.rig or settings.adapter
        raise InputError(f"{body} {problem}, and a sweep only simulates; use `xebench run`")


def identify(
    adapter: AdapterAbilities, settings: Settings, task: Task, session: Session
) -> tuple[BodyInfo, str | None]:
    """What the body is, and the calibration that it runs under."""
    calib_id = settings.calib_id
    if info := adapter.info:
        calib_id = calib_id or session.calib_id
        if info.origin != "mock":
            require_same_devices(session, info.hardware)
    else:
        info = BodyInfo(
            embodiment=body_of(session.hardware, "arm" in task.devices) or adapter.name,
            origin="sim" if adapter.simulated else "real",
        )
    _check_origin(settings, info.origin)
    if info.origin == "real":
        require_calibrated(session, calib_id)
    return info, calib_id
