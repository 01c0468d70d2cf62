"""The base of the drivers that read a Linux input device."""

import errno
import select
import time
from collections.abc import Sequence
from contextlib import suppress

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.loading import extra
from xebench.rig.devices import Role
from xebench_adapters.emulators.plug import Plug
from xebench_adapters.found_device import FoundDevice
from xebench_adapters.keys.inputs import Node, Source

with extra("rig"):
    from evdev import ecodes as ecodes


class InputDevice(FoundDevice):
    """Hands a subclass each event with the kernel's stamp, and tells it of any that were lost."""

    def __init__(
        self, role: Role, topics: tuple[str, ...], source: Source, plug: Plug | None = None
    ) -> None:
        super().__init__(role, topics, plug)
        self.source = source
        self.nodes: Sequence[Node] = ()
        self._opened_ns = 0
        self._gaps: dict[int, int] = {}

    def take(self, kind: int, code: int, value: int, stamp_ns: int) -> None:
        raise NotImplementedError

    def resync(self, gap_ns: int | None) -> None:
        """Ask the nodes for their state: on opening, and after a gap that ended at `gap_ns`."""
        raise NotImplementedError

    def held(self) -> set[int]:
        return {code for node in self.nodes for code in node.active_keys()}

    def open(self) -> None:
        found, self.nodes = self.source.open(self.stack)
        self.adopt(found)
        self._opened_ns, self._gaps = time.monotonic_ns(), {}
        self.resync(None)

    def poll(self) -> None:
        try:
            for node in select.select(self.nodes, [], [], 0.05)[0]:
                with suppress(BlockingIOError):
                    self._drain(node)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            detail = f"{self.info.identity} was unplugged; plug it in again"
            raise DeviceFault(f"{self.info.role}_lost", detail) from None

    def _drain(self, node: Node) -> None:
        for event in node.read():
            stamp_ns = event.sec * SECOND + event.usec * 1000
            if (event.type, event.code) == (ecodes.EV_SYN, ecodes.SYN_DROPPED):
                # Switching the clock leaves this marker too, ahead of a packet that is whole.
                if stamp_ns + 1000 > self._opened_ns:
                    self._gaps.setdefault(node.fileno(), stamp_ns)
            elif node.fileno() not in self._gaps:
                self.take(event.type, event.code, event.value, stamp_ns)
            elif (event.type, event.code) == (ecodes.EV_SYN, ecodes.SYN_REPORT):
                self.counts["overflows"] += 1
                self.resync(self._gaps.pop(node.fileno()))
                return  # the rest of this batch is older than the state just read
