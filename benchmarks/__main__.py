"""Runs each job beside its peers, and writes the tables and the chart in docs/."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import features, jobs, populations, publish, scripts, statistical, wide

SUITES = {
    "headline": jobs.JOBS,
    "populations": populations.JOBS,
    "wide": wide.JOBS,
    "features": features.JOBS,
    "scripts": scripts.SCRIPTS,
    "statistical": statistical.JOBS,
}


def measure(suite, name, side):
    """Each side has its own process, so a first call is a true one and no threads linger."""
    command = [sys.executable, "-m", "benchmarks", "--suite", suite, name, "--side", side]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "JAXNN_CACHE": cache}
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    if done.returncode:
        raise SystemExit(f"{name}, {side} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="jobs to run; by default all, and the docs are rewritten"
    )
    parser.add_argument("--suite", choices=SUITES, default="headline")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suite = SUITES[options.suite]
    if unknown := set(options.names) - set(suite):
        parser.error(f"no job {unknown.pop()!r}; there are {', '.join(suite)}")
    if options.side:
        print(json.dumps(suite[options.names[0]].time(options.side)))
        return
    if (
        options.suite in ("headline", "populations", "wide")
        and not Path(os.environ.get("JAXNN_DATA", ""), "mnist").is_dir()
    ):
        parser.error("set JAXNN_DATA to the folder that holds mnist/")

    rows = []
    for name in options.names or suite:
        if options.suite == "scripts":
            rows.append(publish.ScriptRow(suite[name], suite[name].time()))
        else:
            results = {side: measure(options.suite, name, side) for side in suite[name].sides}
            rows.append(publish.Row(suite[name], results))
        print(rows[-1].describe(), flush=True)
    if not options.names:
        publish.write(options.suite, rows)


if __name__ == "__main__":
    main()
