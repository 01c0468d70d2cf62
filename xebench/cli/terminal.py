"""The person at the terminal: the stop key, other keys and questions."""

import os
import select
import sys
import termios
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from typing import Any, Self

from xebench.cli.output import printable
from xebench.errors import Halt
from xebench.running.supervisor import Supervisor

STOP_KEY = " "
_ESCAPE = "\x1b"


class Terminal(Supervisor):
    """While entered with `listen`, reads single keys. Space stops the robot.

    The keys that a robot presses cannot act here: its keyboard is held exclusively, and the
    escape sequences of arrow keys are dropped all the same.
    """

    def __init__(self, listen: bool = True) -> None:
        self.present = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        self._listen = listen
        self._keys: deque[tuple[int, str]] = deque(maxlen=1000)
        self._stop = threading.Event()
        self._reader: threading.Thread | None = None
        self._done = threading.Event()
        self._saved: list[Any] = []

    def __enter__(self) -> Self:
        if self._listen:
            self.listen()
        return self

    @property
    def listening(self) -> bool:
        return self._reader is not None

    def listen(self) -> None:
        """Read single keys from now until the block ends."""
        with suppress(OSError):  # only a controlling terminal has a background
            if os.tcgetpgrp(0) != os.getpgrp():
                return
        if self.present and not self.listening:
            self._saved = termios.tcgetattr(0)
            tty.setcbreak(0)
            # Ctrl-Z would freeze the loop with the motors on, and Ctrl-S would block its output.
            mode = termios.tcgetattr(0)
            mode[0] &= ~termios.IXON
            mode[6][termios.VSUSP] = mode[6][termios.VQUIT] = b"\0"
            termios.tcsetattr(0, termios.TCSANOW, mode)
            self._done.clear()
            self._reader = threading.Thread(target=self._read_keys, daemon=True)
            self._reader.start()

    def __exit__(self, *error: object) -> None:
        if self._reader:
            self._done.set()
            self._reader.join()
            self._reader = None
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, self._saved)

    def _read_keys(self) -> None:
        with suppress(OSError):
            while not self._done.is_set():
                if select.select([0], [], [], 0.05)[0]:
                    if not (typed := os.read(0, 256).decode(errors="ignore")):
                        return
                    if STOP_KEY in typed:
                        self._stop.set()
                    now_ns = time.monotonic_ns()
                    self._keys.extend((now_ns, key) for key in typed.partition(_ESCAPE)[0])

    def stop_requested(self) -> bool:
        if not self._stop.is_set():
            return False
        self._stop.clear()
        return True

    def keystrokes(self) -> list[tuple[int, str]]:
        keys = [self._keys.popleft() for _ in range(len(self._keys))]
        return [key for key in keys if key[1] != STOP_KEY]

    def tell(self, text: str, end: str = "\n") -> None:
        with suppress(OSError):
            print(printable(text), end=end, file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.tell(f"xebench: {text}")

    def ask(self, question: str) -> str:
        """One typed line. What was typed before the question does not answer it."""
        if not self.present:
            raise Halt("this step needs a person at a terminal")
        listening = self.listening
        self.__exit__()
        termios.tcflush(0, termios.TCIFLUSH)
        self.tell(question, end=" ")
        line = sys.stdin.readline()
        if not line:
            raise Halt("the terminal's input has ended")
        self._keys.clear()
        self._stop.clear()
        if listening:
            self.listen()
        return line.strip()

    def confirm(self, question: str) -> bool:
        while self.present:
            answer = self.ask(f"{question} [yes/no]").lower()
            if answer in ("y", "yes", "n", "no"):
                return answer.startswith("y")
        return False
