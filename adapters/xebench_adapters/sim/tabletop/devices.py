"""The devices of a simulated pick-and-place rig."""

from xebench.models import Event
from xebench.rig.devices import Arm, Device, Vector
from xebench.topics import OBJECT
from xebench.tray.images import depth_topic
from xebench_adapters.cameras.tray import Tray
from xebench_adapters.sim.devices import Hand, Sensor, Servos, Touch, colour_cameras
from xebench_adapters.sim.simulation import Simulation
from xebench_adapters.sim.tabletop.camera import CAMERA
from xebench_adapters.sim.tabletop.depth import Window
from xebench_adapters.sim.tabletop.physics import Tabletop

OBJECT_HZ = 50.0


class _Arm(Servos, Arm):
    def __init__(self, world: Simulation, table: Tabletop, hz: float) -> None:
        super().__init__(world, "arm", table.scene.limbs["arm"], hz)
        self._kinematics = table.kinematics

    def palm(self, joints: Vector) -> tuple[Vector, Vector]:
        return self._kinematics.palm(joints)

    def path(self, joints: Vector, position: Vector, rotation: Vector) -> list[Vector]:
        return self._kinematics.path(joints, position, rotation)


class _Camera(Sensor):
    """It also records what is truly there, which neither the scorer nor a policy sees."""

    def __init__(self, world: Simulation, table: Tabletop, tray_window: Window) -> None:
        topics = (depth_topic(CAMERA),)
        super().__init__(world, "camera", "simulated depth camera", topics, table.lens.hz)
        self._table, self._tray_window = table, tray_window
        world.every(OBJECT_HZ, self._tell_truth, (OBJECT,))

    def sample(self, now_ns: int) -> None:
        whole = self.world.heeds(self.info.topics[0])  # or else only the tray's scorer looks
        self.events.append(self._table.image(now_ns, None if whole else self._tray_window))

    def _tell_truth(self, now_ns: int) -> None:
        if truth := self._table.truth():
            self.events.append(Event(OBJECT, now_ns, truth))


def table_devices(world: Simulation, table: Tabletop, hz: float) -> list[Device]:
    calibration = table.calibration()
    return [
        Hand(world, table.scene.limbs["hand"], hz),
        _Arm(world, table, hz),
        Touch(world, table.scene.fingers, hz),
        _Camera(world, table, calibration.window),
        *colour_cameras(world),
        Tray("sim", lambda: calibration),
    ]
