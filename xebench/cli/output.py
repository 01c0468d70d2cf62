"""Standard output: tables for a person at a terminal, and otherwise one JSON document."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import click

from xebench.files import json_bytes

if TYPE_CHECKING:
    from rich.console import Console

P = ParamSpec("P")


def printable(text: object) -> str:
    """Users' text, with no control characters for a terminal to act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def warn(text: object) -> None:
    """A line on standard error, where a script's user sees it too."""
    click.echo(printable(f"xebench: {text}"), err=True)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


class Output:
    """Takes standard output for itself. What anything else prints goes to standard error."""

    def __init__(self, as_json: bool) -> None:
        self.asked_for_json = as_json
        self.for_people = not as_json and sys.stdout.isatty()
        sys.stdout.flush()
        self._stream = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    @functools.cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._stream, markup=False, highlight=False, emoji=False)

    def document(self, value: Any) -> None:
        """The command's result. A person gets `say` and `table` in its place."""
        if not self.for_people:
            self.write(json_bytes(value).decode())

    def write(self, text: str) -> None:
        with suppress(BrokenPipeError):
            self._stream.write(text)
            self._stream.flush()

    def say(self, text: str = "", style: str | None = None) -> None:
        if self.for_people:
            self.console.print(printable(text), style=style, soft_wrap=True)

    def table(
        self, headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
    ) -> None:
        if not self.for_people:
            return
        from rich import box
        from rich.table import Column, Table

        if title:
            self.say(title, "bold")
        table = Table(*(Column(name, overflow="fold") for name in headers), box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*map(_cell, row))
        self.console.print(table)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, dict):
        return ", ".join(f"{printable(key)} {_cell(item)}" for key, item in value.items())
    return ", ".join(map(_cell, value)) if isinstance(value, list | tuple) else printable(value)


def with_output(function: Callable[Concatenate[Output, P], None]) -> Callable[..., None]:
    """Add --json to a command, and pass it an Output as its first argument."""

    @click.option("--json", "as_json", is_flag=True, help="Print JSON even on a terminal.")
    @functools.wraps(function)
    def wrapper(as_json: bool, **options: Any) -> None:
        call: Callable[..., None] = function
        call(Output(as_json), **options)

    return wrapper
