"""MIDI inputs on the ALSA sequencer, through python-rtmidi."""

import gc
import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from xebench.errors import DeviceFault, InputError
from xebench.loading import extra
from xebench_adapters import finding
from xebench_adapters.finding import Finder, Found, identify, no_access

Receiver = Callable[[list[int], float], None]
"""Takes a message's bytes, and the seconds since the message before it."""

CLIENTS = Path("/proc/asound/seq/clients")
"""The kernel's account of each program that uses the sequencer."""

_PORT = re.compile(r"(?P<client>.*?):(?P<port>.*?)\s* (?P<number>\d+):\d+", re.DOTALL)
_FIRST_CARD_CLIENT, _CLIENTS_PER_CARD, _FIRST_USER_CLIENT = 16, 4, 128
_CALLBACK_ENDS_S = 0.1
_CHANGED = "the MIDI devices changed while it was being opened; try again"


def sequencer_problem() -> str | None:
    node = finding.DEV / "snd/seq"
    if not node.exists():
        return "there is no ALSA sequencer; run `sudo modprobe snd-seq`, or pass /dev/snd in"
    return no_access(str(node), "audio", os.R_OK | os.W_OK)


def _client(stack: ExitStack, name: str = "xebench") -> Any:
    try:
        with extra("rig"):
            import rtmidi
    except ImportError as error:
        raise InputError(f"{error}; install ALSA's library, libasound2") from None
    client = rtmidi.MidiIn(rtmidi.API_LINUX_ALSA, name)
    stack.callback(client.delete)
    return client


def _card(port: str) -> int | None:
    """The sound card of a port, whose name ends in its client's number."""
    number = int(port.rpartition(" ")[2].partition(":")[0])
    return (
        None if number >= _FIRST_USER_CLIENT else (number - _FIRST_CARD_CLIENT) // _CLIENTS_PER_CARD
    )


def inputs(ports: list[str | None]) -> list[Found]:
    """The ports as devices, but for the system's own loopback. Their numbers are no identity."""
    found = []
    for port in ports:
        if port and (parts := _PORT.fullmatch(port)) and int(parts["number"]) >= _FIRST_CARD_CLIENT:
            one = Found(parts["port"], nodes=(port,))
            if (card := _card(port)) is not None:
                one = identify(finding.SYSFS / f"sound/card{card}", one.name, one.nodes)
            found.append(replace(one, maker=one.maker or parts["client"]))
    return found


def list_ports() -> list[Found]:
    with ExitStack() as stack:
        return inputs(_client(stack).get_ports())


class AlsaInput:
    """Finds a MIDI keyboard on the ALSA sequencer, and receives its messages."""

    def __init__(self, wanted: dict[str, str]) -> None:
        self._finder = Finder("midi", "MIDI input", wanted)
        self._client: Any = None
        self._port = ""
        self._name = f"xebench-{secrets.token_hex(4)}"
        """Tells this client from any other in the kernel's account."""
        self._inode: int | None = None

    def open(self, stack: ExitStack, receive: Receiver) -> Found:
        if problem := sequencer_problem():
            raise DeviceFault("midi_denied", problem)
        try:
            return self._open(stack, receive)
        except ValueError:  # python-rtmidi's InvalidPortError
            raise OSError(_CHANGED) from None

    def _open(self, stack: ExitStack, receive: Receiver) -> Found:
        # A client that is used again after an unplug gives wrong gaps between messages.
        self._client = client = _client(stack, self._name)
        ports = client.get_ports()
        found = self._finder.choose(inputs(ports))
        self._port = found.nodes[0]
        self._inode = self._card_inode()
        client.set_callback(lambda message, _: receive(*message))
        stack.callback(self._silence)
        place = ports.index(self._port)
        try:
            client.open_port(place, "xebench")
        except OSError:
            detail = f"another program holds {found.name}; `fuser -v /dev/snd/midi*` names it"
            raise DeviceFault("midi_busy", f"{detail}, so close it") from None
        # A port is opened by its place, which moves when another comes or goes.
        if client.get_ports() != ports:
            raise OSError(_CHANGED)
        return found

    def present(self) -> bool:
        """A card that was plugged in again has the old name and a new node, and is not heard."""
        # Ports are listed by place, so another's leaving can spoil one look.
        return (self._listed() or self._listed()) and self._card_inode() == self._inode

    def overflowed(self) -> bool:
        """ALSA keeps 200 messages for a reader that is held up, and then drops them all.

        python-rtmidi only prints that, so the kernel's count is read. A container may hide it.
        """
        try:
            clients = CLIENTS.read_text(errors="replace")
        except OSError:
            return False
        ours = clients.partition(f': "{self._name}"')[2].partition("\nClient ")[0]
        return re.search(r"Alloc failures *: [1-9]", ours.partition("Input pool")[2]) is not None

    def _listed(self) -> bool:
        try:
            return self._port in self._client.get_ports()
        except ValueError:
            return False

    def _card_inode(self) -> int | None:
        try:
            return Path(finding.DEV, f"snd/controlC{_card(self._port)}").stat().st_ino
        except OSError:
            return None

    def _silence(self) -> None:
        # A callback may be waiting for the interpreter lock. Cancelling would free the record that
        # it is about to read, and closing would wait for it while holding that lock.
        in_use = gc.get_referents(self._client)
        self._client.cancel_callback()
        time.sleep(_CALLBACK_ENDS_S)
        self._client.close_port()
        del in_use
