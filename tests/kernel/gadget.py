"""A USB device inside the guest, both keyboard and piano, and a hand that presses its keys.

Its bytes pass the kernel's own USB, HID, input and ALSA drivers.
"""

import os
from dataclasses import replace
from pathlib import Path

from keys_support import until
from xebench.rig.devices import Device, DeviceInfo, Driver
from xebench_adapters.mock import MockDriver

FOLDER = Path("/sys/kernel/config/usb_gadget/bench")
USAGES = {"LEFT": 0x50, "DOWN": 0x51, "RIGHT": 0x4F}
# A HID keyboard whose report is one byte: the usage of the key that is down.
DESCRIPTOR = bytes.fromhex("0501 0906 a101 9501 7508 1500 2565 0507 1900 2965 8100 c0")
SETTINGS = {
    "idVendor": b"0x1d6b",
    "idProduct": b"0x0104",
    "strings/0x409/manufacturer": b"Test",
    "strings/0x409/product": b"Keys",
    "strings/0x409/serialnumber": b"K-1",
    "functions/hid.0/report_length": b"1",
    "functions/hid.0/report_desc": DESCRIPTOR,
    "functions/midi.0/id": b"gadget",
}


def create():
    for name, value in SETTINGS.items():
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_bytes(value)
    (FOLDER / "configs/c.1").mkdir()
    for function in ("hid.0", "midi.0"):
        (FOLDER / "configs/c.1" / function).symlink_to(FOLDER / "functions" / function)


def _nodes():
    """Those of the computer's end of the cable."""
    entries = [*Path("/sys/class/input").glob("event*"), *Path("/sys/class/sound").glob("midiC*")]
    return [entry for entry in entries if "dummy_hcd" in str(entry.resolve())]


def plug():
    if not (FOLDER / "UDC").read_text().strip():
        (FOLDER / "UDC").write_text("dummy_udc.0")
    until(
        lambda: len(_nodes()) == 2 and "Keys MIDI" in Path("/proc/asound/seq/clients").read_text()
    )


def unplug():
    (FOLDER / "UDC").write_text("\n")
    until(lambda: not _nodes())


def _send(node, data):
    descriptor = os.open(node, os.O_WRONLY)
    os.write(descriptor, data)
    os.close(descriptor)


def hold(key):
    _send("/dev/hidg0", bytes([USAGES.get(key, 0)]))


def play(data):
    card = Path("/proc/asound/gadget").resolve().name.removeprefix("card")
    _send(f"/dev/snd/midiC{card}D0", bytes(data))


class WiredHand(Driver, frozen=True):
    """The mock hand, with the switches of its keys wired to the USB device."""

    unplug: bool = False
    """After the first press of the first trial."""

    def build(self, name, bench):
        hand, switches = MockDriver().build(name, replace(bench, realtime=True))
        return [hand, _Wires(switches, self.unplug)]


class _Wires(Device):
    def __init__(self, switches, unplugs):
        self.info = DeviceInfo(role="touch", manufacturer="", model="wires", origin="mock")
        self._switches, self._unplugs, self._plugged = switches, unplugs, True

    def prepare(self, trial):
        plug()
        self._plugged = True

    def read(self):
        for event in self._switches.read() if self._plugged else ():
            data, down = event.data, event.data["kind"] in ("key_down", "note_on")
            if "key" in data:
                hold(data["key"] if down else None)
            else:
                play((0x90, data["note"], data["velocity"]))
            if self._unplugs and not down:
                self._unplugs = self._plugged = False
                unplug()
        return []
