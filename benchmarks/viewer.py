"""The viewer in a real browser (targets: no drops, under 1 ms of lateness, a frame within 100 ms)

The live rows play the full rig with commands at 100 Hz, in turns: without `--view`, with it but
no browser, and with the page open. The loop's process does the same work in the last two, so their
gap is what the browser and its requests take of the cores. Chromium draws without a GPU.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from simplejpeg import encode_jpeg

import xebench
from benchmarks import full_rig as rig
from benchmarks.common import full_rig, lasting, play, show
from tests.viewer_support import chromium, viewing
from xebench import Event
from xebench.viewer.library import id_of

SECONDS = float(os.environ.get("SOAK_S", 10))
_NOISE = np.random.default_rng(0).integers(0, 90, (30, 480, 640, 3), np.uint8)
FRAMES = rig.FRAMES = [encode_jpeg(frame, quality=62) for frame in _NOISE]
"""Pictures that a browser can decode, of about the full rig's size."""

WATCH_FRAMES = """
window.drawn = [];
new MutationObserver(changes => changes.forEach(({ target }) => {
  const stamp = Number(target.dataset.stamp);
  requestAnimationFrame(() => drawn.push([stamp, Date.now()]));
})).observe(document, { subtree: true, attributeFilter: ["data-stamp"] });
"""
SEEK = """async time => {
  const stage = document.querySelector(".stage"), started = performance.now();
  Object.assign(scrub, { value: time }).dispatchEvent(new Event("input"));
  while (Math.abs(stage.dataset.time - time) > 1e-3) await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


class Sources(rig.Sources, frozen=True):
    """Named here, so that the run's process has this module's frames."""


def task():
    return lasting(SECONDS)


class Waving(rig.Waving):
    def reset(self, task, trial_id):
        self.step = 0


def waving(session):
    return Waving()


def live(page=None, view=True):
    """A trial's p99 lateness in ms and its drops. With a page, also each frame's age in ms."""
    options = f"--task {__name__}:task --policy custom --policy-factory {__name__}:waving"
    command = [sys.executable, "-m", "xebench", "run", *options.split(), "--in-process"]
    command += ["--rig", "rig.toml", "--realtime", "--trials", "2", *["--view"] * view]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        if page:
            page.goto(re.search(r"http://\S+", process.stderr.readline())[0])
        run = json.loads(process.communicate()[0])
    trial = run["summary"]["trials"][1]  # During the first, the browser was still loading the page.
    assert trial["reason"] == "timeout", trial
    topics = ["/dexbench/trial", "/dexbench/dropped", "/dexbench/health"]
    start, *notes = xebench.read_events(Path(run["output"], trial["mcap"]), topics)
    dropped = sum(n.data.get("dropped", 0) + sum(n.data.get("counts", {}).values()) for n in notes)
    offset_ms = (time.time_ns() - time.monotonic_ns()) / 1e6
    drawn = page.evaluate("drawn") if page else []
    ages = [at - offset_ms - stamp / 1e6 for stamp, at in drawn if stamp > start.timestamp_ns]
    return trial["timing"]["lateness_ms"]["p99"], dropped, ages


def live_rows(page):
    Path("rig.toml").write_text(
        f'[devices.body]\ndriver = "mock"\n[devices.streams]\ndriver = "{__name__}:Sources"\n'
    )
    page.add_init_script(WATCH_FRAMES)
    count = int(os.environ.get("TURNS", 3))
    turns = [(live(view=False), live(page), live()) for _ in range(count)]
    bare, watched, fed = (np.median([one[0] for one in side]) for side in zip(*turns, strict=True))
    show("lateness at p99 without the page", bare, "ms")
    show("lateness at p99 with --view and no browser", fed, "ms", f"{fed - bare:+.2f} ms")
    show("lateness at p99 with the page", watched, "ms", f"{watched - bare:+.2f} ms")
    show("dropped with the page", sum(turn[1][1] for turn in turns), "")
    ages = [age for turn in turns for age in turn[1][2]]
    show("a frame's age when drawn, median", np.median(ages), "ms")
    show("a frame's age when drawn, p99", np.percentile(ages, 99), "ms")
    show("frames drawn of each camera", len(ages) / 2 / len(turns) / SECONDS, "/s")


def recorded_rows(page):
    def pictured(event):
        if "format" not in event.data:
            return event
        frame = FRAMES[event.timestamp_ns // 33_333_333 % 30]
        return Event(event.topic, event.timestamp_ns, event.data | {"data": frame})

    def batches():
        return ([*map(pictured, batch)] for batch in full_rig(60))

    folder = play(batches, lasting(61), output="long").parent
    with viewing(folder) as url:
        page.goto(url)
        started = time.perf_counter()
        page.goto(f"{url}trial?of={id_of(folder)}/1", wait_until="commit")
        page.wait_for_selector(".camera canvas[data-stamp]")
        show("first picture of a 60 s trial (target: 1 s)", time.perf_counter() - started, "s")
        page.wait_for_selector(".events li", timeout=120_000)
        show("its plots", time.perf_counter() - started, "s")
        seeks = [page.evaluate(SEEK, at) for at in np.random.default_rng(0).uniform(1, 59, 30)]
        show("a seek, median (target: 100 ms)", np.median(seeks), "ms", f"worst {max(seeks):.0f}")


def listing_row(page):
    source = Path(xebench.run("keypress-ldr", "scripted", output="one")["output"])
    for number in range(1000):
        Path(f"many/{number}").mkdir(parents=True)
        shutil.copy(source / "results.json", f"many/{number}")
    with viewing("many") as url:
        started = time.perf_counter()
        page.goto(url)
        assert page.inner_text("h2") == "1000 runs"
        show("1,000 runs listed (target: 1 s)", time.perf_counter() - started, "s")


def main():
    with chromium() as browser:
        for rows in (live_rows, recorded_rows, listing_row):
            with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
                rows(page)
