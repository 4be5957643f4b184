"""Writes measured rows into docs/performance.md, between its markers, and draws the chart."""

import os
import platform
import re
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.scripts import Script
from benchmarks.timing import Job

DOCS = Path(__file__).parent.parent / "docs"


def seconds(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size or unit == "µs":
            return f"{float(f'{value / size:.3g}'):g} {unit}"


def times_faster(ratio):
    return f"{ratio:.{1 if ratio >= 1 else 2}f}×"


@dataclass
class Row:
    job: Job
    results: dict

    def __post_init__(self):
        ran = {side: result for side, result in self.results.items() if "not_run" not in result}
        self.ours = {side: result for side, result in ran.items() if side.startswith("jaxnn")}
        self.main = next(iter(self.ours.values()))
        self.peers = {side: result for side, result in ran.items() if side not in self.ours}
        self.fastest, self.ratio = self.against("")

    def against(self, names):
        """The fastest of the peers whose names begin so, and its time over ours."""
        own = [side for side in self.peers if side.startswith(names)]
        fastest = min(own, key=lambda side: self.peers[side]["later"], default=None)
        return fastest, fastest and self.peers[fastest]["later"] / self.main["later"]

    def verdict(self):
        peer, ratio = self.against(self.job.against)
        text = f"{self.job.target:g}×"
        if peer is None:
            return f"{text}, not run"
        if peer != self.fastest:
            text += f" {peer.split()[0]}: {times_faster(ratio)}"
        return text if ratio >= self.job.target else f"{text}, missed"

    def times(self, sides):
        def one(side):
            result = self.results[side]
            name = side.removeprefix("jaxnn").strip()
            if "not_run" in result:
                return f"{name} not run"
            unlike = (
                self.job.quality
                and abs(result["quality"] - self.main["quality"]) > self.job.tolerance
            )
            flag = (
                f" **{self.job.quality} {result['quality']:.7g}, not {self.main['quality']:.7g}**"
                * bool(unlike)
            )
            return f"{name} {seconds(result['later'])} ({seconds(result['first'])}){flag}".strip()

        return "; ".join(map(one, sides))

    def cells(self, suite):
        peers = sorted(
            set(self.results) - set(self.ours), key=lambda s: self.results[s].get("later", 1e9)
        )
        ratio = times_faster(self.ratio) if self.ratio else ""
        if suite in ("wide", "features"):
            memory = f"{self.main['megabytes']:.0f} MB" * (not self.job.title.startswith("`jaxnn"))
            return [self.job.title, self.times(self.ours), self.times(peers), ratio, memory]
        return [self.job.title, self.times(self.ours), self.times(peers), ratio, self.verdict()]

    def describe(self):
        qualities = ", ".join(
            f"{r['quality']:.6g}" for r in (*self.ours.values(), *self.peers.values())
        )
        return " | ".join([*self.cells("wide"), f"{self.job.quality} {qualities}"])


@dataclass
class ScriptRow:
    script: Script
    results: dict

    def cells(self, suite):
        theirs, score = self.results["scikit-learn"]
        cells = [self.script.title, seconds(theirs), seconds(self.results["jax"][0])]
        for side, target in zip(("empty", "used"), self.script.targets, strict=True):
            ours, own = self.results[side]
            cell = f"{seconds(ours)}, {theirs / ours:.2f}×"
            if abs(own - score) > self.script.tolerance:
                cell += f" **score {own:.4g}, not {score:.4g}**"
            cells += [cell, f"{target:g}×" if theirs / ours >= target else f"{target:g}×, missed"]
        return cells

    def describe(self):
        return " | ".join(self.cells("scripts"))


_HEADERS = {
    "headline": "| Job | jaxnn | Peers, fastest first | Ratio | Target |\n|---|---|---|--:|--:|",
    "wide": "| Job | jaxnn | Peers, fastest first | Ratio | Memory |\n|---|---|---|--:|--:|",
    "scripts": "| Script | scikit-learn | `import jax` | Empty cache | Target | Used cache "
    "| Target |\n|---|--:|--:|--:|--:|--:|--:|",
}
_HEADERS["features"] = _HEADERS["wide"]
_HEADERS["statistical"] = _HEADERS["populations"] = _HEADERS["headline"]


def write(suite, rows):
    lines = [machine(), "", _HEADERS[suite]]
    lines += [f"| {' | '.join(row.cells(suite))} |" for row in rows]
    replace_block(suite, lines)
    if suite == "headline":
        _chart([row for row in rows if row.ratio]).savefig(DOCS / "performance.png")


def replace_block(key, lines):
    page = DOCS / "performance.md"
    block = re.compile(f"(<!-- {key} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, found = block.subn(
        lambda match: match[1] + "\n".join(lines) + "\n" + match[2], page.read_text()
    )
    if found:
        page.write_text(text)


def machine():
    def installed(name):
        try:
            return [f"{name} {version(name)}"]
        except PackageNotFoundError:
            return []

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = [
        text for name in ("jax", "scikit-learn", "keras", "torch") for text in installed(name)
    ]
    cores = len(os.sched_getaffinity(0))
    machine = f"{cores} cores of {model[1] if model else platform.machine()}"
    return f"{machine}; Python {platform.python_version()}, {', '.join(libraries)}."


def _short(peer):
    """Without scikit-learn's solver, and without Markdown."""
    return peer.split()[0].rstrip(",") if peer.startswith("scikit") else peer.replace("`", "")


def _chart(rows):
    from jaxnn.plot import style

    figure, [[axes]] = style.panels(size=(9, 0.9 + 0.3 * len(rows)))
    titles = [row.job.title.replace("`", "") for row in rows]
    colours = [style.COLOURS[0 if row.ratio >= 1 else 4] for row in rows]
    bars = axes.barh(titles, [row.ratio - 1 for row in rows], left=1, color=colours)
    axes.bar_label(
        bars,
        [f"{times_faster(row.ratio)} {_short(row.fastest)}" for row in rows],
        padding=4,
        fontsize=8,
    )
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.12, 120), ylim=(len(rows) - 0.4, -0.6))
    ticks = [0.5, 1, 2, 5, 10, 20]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    style.finish(axes, "speed relative to the fastest peer, later calls", "")
    return figure
