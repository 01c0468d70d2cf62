"""The person at the terminal: the stop key, other keys and questions."""

import os
import queue
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import click
import msgspec
from typing_extensions import Self

from xebench.body import PageControls
from xebench.cli.output import printable
from xebench.errors import Halt, Interrupted, describe
from xebench.models import Event
from xebench.results.runs import NOT_REAL
from xebench.rig.adapter import joint_ranges
from xebench.rig.assembly import Assembly
from xebench.running.supervisor import Supervisor
from xebench.stopping.switch import BY_OPERATOR

if TYPE_CHECKING:
    from xebench.viewer.link import LivePage
    from xebench.viewer.protocol import QuestionKind

_END_OF_INPUT, _ERASE_LINE, _ERASE = "\x04", "\x15", "\x7f\b"
_GLANCE_S = 0.025

view_option = click.option(
    "--view",
    is_flag=False,
    flag_value=0,
    type=click.IntRange(0, 65535),
    metavar="[PORT]",
    help="Show the bench in a browser. [default: any free port]",
)


def _at_a_terminal() -> bool:
    """Whether standard input is a terminal that this process may read."""
    if not os.isatty(0):
        return False
    with suppress(OSError):  # only a controlling terminal has a background
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


class Terminal(Supervisor):
    """Talks to the terminal on standard input, wherever output has been sent.

    While it listens, the stop monitor alone reads the keys, and Space stops the robot. With
    `view`, which is a port or 0, the live page shows the same messages and questions.
    """

    blind = False
    """Whether the page hides the policy's name, actions and traces, and the score."""

    def __init__(self, listen: bool = True, view: int | None = None) -> None:
        self._view = view
        self.has_page = view is not None
        self.page: LivePage | None = None
        self._screen = os.dup(0) if _at_a_terminal() else None
        self._listen = listen
        self.asking = False
        """Whether what is typed is the answer to a question."""
        self._answered_on_page = False
        self._listening = ExitStack()
        self._address_told = False
        self._rig_to_show: Assembly | None = None

    @property
    def present(self) -> bool:
        return self._screen is not None and os.isatty(self._screen)

    def __enter__(self) -> Self:
        if self._view is not None:
            from xebench.viewer.link import LivePage

            self.page = LivePage(
                self._view, self._stop_from_page, self._pause_from_page, self.blind
            )
            if context := click.get_current_context(silent=True):
                self.page.update(title=context.command_path.rpartition("xebench ")[2])
            self.switch.on_trip = self._show_stop
        if self._listen:
            self.listen()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop_listening()
        if self.page:
            if isinstance(error[1], Interrupted):
                self.page.update(problem="Stopped.")
            elif isinstance(error[1], BaseException):
                self.page.update(problem=f"Halted: {describe(error[1])}.")
            self.page.close()
        if isinstance(error[1], Interrupted) and error[1].signal == signal.SIGTSTP:
            os.killpg(0, signal.SIGCONT)  # Ctrl-Z has also suspended the rest of the pipeline

    def _stop_from_page(self) -> None:
        self.switch.trip(BY_OPERATOR)

    def _show_stop(self) -> None:
        self.show_status(stopped="Stopped. Nothing moves until you confirm at the terminal.")

    def _pause_from_page(self, wanted: bool) -> None:
        """Only a run has trials to pause between."""

    def show_status(self, **fields: Any) -> None:
        """Change fields of the page's status, if there is a page."""
        if self.page:
            self.page.update(**fields)

    def show_rig(self, assembly: Assembly) -> None:
        """Name a rig on the page. Its joints follow with its first events."""
        if self.page:
            title = f"{self.page.status.title}: {assembly.path.stem}"
            self.page.update(title=title, unreal=NOT_REAL.get(assembly.origin))
            self._rig_to_show = assembly
            self._show_devices(assembly)
            self._tell_address()

    def _show_devices(self, assembly: Assembly) -> None:
        devices = msgspec.to_builtins({name: d.info for name, d in assembly.devices.items()})
        self.show_status(body={"devices": devices, "joints": joint_ranges(assembly)})

    def _tell_address(self) -> None:
        """This waits until there is something to show, so that bad input prints no dead address."""
        if self.page and not self._address_told:
            self._address_told = True
            self.write(f"The live page is at {self.page.url}\n")

    def see(self, events: Iterable[Event]) -> None:
        if self.page:
            self._tell_address()
            if assembly := self._rig_to_show:  # Only a connected actuator knows its joints.
                self._rig_to_show = None
                self._show_devices(assembly)
            self.page.see(events)

    def drive_from_page(self, help: str) -> None:
        self.show_status(drives=help)

    def page_controls(self) -> list[PageControls]:
        page = self.page
        return [page.controls.popleft() for _ in range(len(page.controls))] if page else []

    @property
    def listening(self) -> bool:
        return self.switch.reading

    def listen(self) -> None:
        """Read single keys from now until the block ends."""
        if self._screen is None or self.listening:
            return
        stack, screen = self._listening, self._screen
        stack.callback(_set_mode, screen, termios.tcgetattr(screen))
        tty.setcbreak(screen)
        mode = termios.tcgetattr(screen)
        mode[0] &= ~termios.IXON  # Ctrl-S would block the loop's output
        mode[6][termios.VMIN] = 0  # a read never waits, so it cannot hold the monitor up
        termios.tcsetattr(screen, termios.TCSANOW, mode)
        # A shell puts its own mode back when xebench is suspended by force.
        resumed = signal.signal(signal.SIGCONT, lambda *_: _set_mode(screen, mode))
        stack.callback(signal.signal, signal.SIGCONT, resumed)
        # No policy, and no program that it starts, may take a Space from standard input.
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        stack.callback(os.dup2, screen, 0)
        stack.enter_context(self.switch.reading_keys(screen))

    def stop_listening(self) -> None:
        """Give the terminal back as it was."""
        self._listening.close()

    def keystrokes(self) -> list[tuple[int, str]]:
        keys = self.switch.keys
        return [keys.get_nowait() for _ in range(keys.qsize())]

    def write(self, text: str) -> None:
        """Put text on the terminal as it is, or on standard error if there is none."""
        self._tell_address()
        with suppress(OSError):
            if self._screen is None or sys.stderr.isatty():
                print(text, end="", file=sys.stderr, flush=True)
            else:
                os.write(self._screen, text.encode(errors="replace"))

    def tell(self, text: str, end: str = "\n") -> None:
        self.write(printable(text) + end)
        if self.page and text and not self.asking:
            self.page.say(text)

    def warn(self, text: str) -> None:
        self.tell(f"xebench: {text}")
        self.show_status(warning=text)
        if self._screen is not None and not sys.stderr.isatty():
            with suppress(OSError):
                print(printable(f"xebench: {text}"), file=sys.stderr, flush=True)

    def ask(
        self, question: str, kind: "QuestionKind" = "line", on_page: str = "", **picture: Any
    ) -> str:
        """One line, typed or from the page. What came before the question does not answer it.

        `kind` and `picture` say how the page puts it; see `xebench.viewer.protocol.Question`.
        `on_page` is its wording there, if that differs.
        """
        if not (self.present or (self.page and kind != "terminal only")):
            raise Halt("this step needs a person at a terminal")
        self.switch.rest()
        if self.listening:
            self.switch.expect_line()
            self.keystrokes()
        elif self._screen is not None and self.present:
            termios.tcflush(self._screen, termios.TCIFLUSH)
        self.asking, self._answered_on_page = True, False
        try:
            self.tell(question + " [yes/no]" * (kind in ("yes or no", "terminal only")), end=" ")
            if self.page:
                self.page.open_question(on_page or question, kind, **picture)
            line = self._read_line() if self.listening else self._read_plain_line()
        finally:
            self.asking = False
            if self.page:
                self.page.close_question()
        if not line:
            raise Halt("the question got no answer")
        return line.strip()

    def _page_line(self) -> str | None:
        """The page's answer, if one has come. Meanwhile this keeps the page lit."""
        if self.page is None:
            return None
        if self.glance and threading.current_thread() is threading.main_thread():
            self.see(self.glance())
        if (answer := self.page.answer) is None:
            return None
        self._answered_on_page = True
        self.tell(f"{answer} (on the page)".strip())
        return answer + "\n"

    def _read_plain_line(self) -> str:
        """A line that the terminal itself has edited. Empty if no answer can come."""
        # It polls even with no page, since a signal just before a blocking read would not end it.
        while not select.select([0] * self.present, [], [], _GLANCE_S)[0]:
            if line := self._page_line():
                return line
            if not (self.present or (self.page and self.page.running)):
                return ""
        return sys.stdin.readline()

    def _read_line(self) -> str:
        """Echo and edit a line, as the terminal would. Empty if no answer can come."""
        line, signals, cause = "", self.switch.signals, None
        while self.listening and self.switch.signals == signals:
            if self.switch.cause != cause:
                cause = self.switch.cause
                self.write("(stopped) ")
            if answer := self._page_line():
                self.switch.end_line()
                return answer
            try:
                _, key = self.switch.keys.get(timeout=_GLANCE_S)
            except queue.Empty:
                continue
            if key in "\r\n":
                self.write("\n")
                return line + "\n"
            if key == _END_OF_INPUT and not line:
                break
            if key.isprintable():
                line += key
                self.write(key)
            elif key in _ERASE + _ERASE_LINE:
                kept = line[:-1] if key in _ERASE else ""
                self.write("\b \b" * (len(line) - len(kept)))
                if not (line := kept):
                    self.switch.expect_line()
        self.write("\n")
        return ""

    def confirm(self, question: str) -> bool:
        return self.present and self._agrees(question, "terminal only")

    def confirm_ready(self, question: str, **picture: Any) -> bool:
        return (self.present or self.has_page) and self._agrees(question, "yes or no", **picture)

    def _agrees(self, question: str, kind: "QuestionKind", **picture: Any) -> bool:
        while (answer := self.ask(question, kind, **picture).lower()) not in ("y", "yes"):
            if answer in ("n", "no"):
                return False
        if not self._answered_on_page:
            self.switch.take()  # the person at the terminal has said that the robot may move
            self.show_status(stopped=None)
        return True


def _set_mode(terminal: int, mode: list[Any]) -> None:
    with suppress(termios.error):
        termios.tcsetattr(terminal, termios.TCSANOW, mode)
