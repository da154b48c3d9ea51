"""Writes a report of many made-up rows, and times how Chromium opens it and answers keys.

With --against, another checkout of the project writes the same report, and the two are timed in turns.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from zsl_edge.review.digest import Digest
from zsl_edge.review.gallery import GivenExamples
from zsl_edge.review.report import render_report
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Candidate, Row

ROOT = Path(__file__).parents[2]
# What is timed, with the keys that come before it and the key itself.
STEPS = {
    "an arrow": ([], "ArrowRight"),
    "a label": ([], "2"),
    "the next page": ([], "PageDown"),
    "a label, once all are checked": (["Control+a", "Enter"], "3"),
}


def write_report(path: Path, count: int, label_count: int) -> None:
    random, digest = np.random.default_rng(0), Digest(events=False)
    labels = [f"label {number}" for number in range(label_count)]
    for number in range(count):
        source, label = f"/card/{number // 1000}/IMG_{number:06}.JPG", labels[random.integers(label_count)]
        score, fit = random.random(2).tolist()
        digest.add_vector(Origin(source), random.normal(size=768))
        digest.add(
            Row(source=source, status="ok", label=label, score=score, fit=fit, top=(Candidate(label, score),))
        )
    path.write_text(render_report(digest, "made-up rows", labels, GivenExamples(None), Region), "utf-8")


def milliseconds(browser: Browser, report: Path) -> dict[str, float]:
    """The CPU time of the page's main thread, which a busy machine changes less than the clock's."""
    with browser.new_context() as context:
        page = context.new_page()
        session = context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent() -> float:
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(1000 * metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        def settle() -> float:
            page.locator("#cards .picture:empty").last.wait_for(state="detached")
            return spent()

        before = spent()
        page.goto(report.as_uri())
        found = {"opening": spent() - before}
        for name, (earlier, key) in STEPS.items():
            for other in earlier:
                page.keyboard.press(other)
            before = settle()
            page.keyboard.press(key)
            found[name] = spent() - before  # until the next frame, after which pictures may still be loading
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--labels", type=int, default=13)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--against", type=Path, help="another checkout")
    parser.add_argument("--write", type=Path, help="only write the report, to this file")
    options = parser.parse_args()
    if options.write:
        started = time.process_time()
        write_report(options.write, options.rows, options.labels)
        print(
            f"{time.process_time() - started:.1f} s of CPU time, {options.write.stat().st_size / 1e6:.1f} MB"
        )
        return
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        reports = {
            root: Path(folder, f"{number}.html")
            for number, root in enumerate([ROOT, options.against])
            if root
        }
        for root, report in reports.items():
            print(root, end=": ", flush=True)
            packages = os.pathsep.join(str(root / name) for name in (".", "runtime", "export"))
            command = [sys.executable, __file__, *sys.argv[1:], "--write", report]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": packages}, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        rounds = [
            [milliseconds(browser, report) for report in reports.values()] for _ in range(options.rounds)
        ]
    for name in rounds[0][0]:
        ours, *theirs = np.array([[times[name] for times in one] for one in rounds]).T
        # Ratios are taken within each round, since a machine's speed drifts from one to the next.
        others = (f"against {np.median(one):.0f} ({np.median(ours / one):.2f} times)" for one in theirs)
        print(f"{name}: {np.median(ours):.0f} ms", *others)


if __name__ == "__main__":
    main()
