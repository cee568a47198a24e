"""How long the dashboard's pages take to draw in Chromium, and the server's memory.

    python -m tests.benchmarks.dashboard_speed FOLDER

FOLDER holds the store that history_scale.py builds. It is only read. Each page is seen for the first time.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.dashboards.browsing import launch
from tests.ports import free_port


def visit(page, address, server, *, only_first_pages=False):
    def timed(title, action, *awaited, pause=1):
        time.sleep(pause)  # a visitor looks before clicking
        start, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
        action()
        # Playwright's own waits poll ever more slowly, which would add up to half a second.
        page.wait_for_function(
            "([css, text]) => [...document.querySelectorAll(css)].some(e => e.textContent.includes(text))",
            arg=[*awaited, ""][:2],
            polling=20,
        )
        cpu = sum(server.cpu_times()[:2]) - cpu
        print(f"{title:44}{time.perf_counter() - start:7.2f} s {cpu:7.2f} CPU s in the server", flush=True)

    def click(selector):
        return lambda: page.locator(selector).first.dispatch_event("click")

    def tab(name):
        return click(f"[data-testid=stTopNavLink]:has-text('{name}')")

    timed("overview, in a new browser", lambda: page.goto(address, wait_until="commit"), ".grid a.cell")
    timed("incident", click("a.incident"), "a.shape")
    timed("series, with its chart", click("a.shape.regressed"), ".vega-embed .mark-symbol")
    if only_first_pages:
        timed("all incidents", tab("Incidents"), "a.incident")
        timed("flaky", tab("Flaky"), ".strip")
        return
    timed("the same, over all commits", click(".tabs a:has-text('All')"), ".tabs a[aria-current]", "All")
    timed("commit", click("a[href^='./commit']"), "h2", "Largest differences")
    timed("  and then its failures' classes", lambda: None, "h3", pause=0)
    timed("compare", click("a:has-text('Compare with')"), "h2", "Judge them all")
    timed("compare, one benchmark", click(".tabs a"), ".interval")
    timed("all benchmarks", tab("Benchmarks"), ".tiles a.card", "100 cases")
    timed("one benchmark, with its plot", click(".tiles a.card"), ".vega-embed .mark-line")
    timed("all incidents", tab("Incidents"), "a.incident")
    timed("all series", tab("Series"), ".tiles .spark")
    page.get_by_label("Search").fill("kernel04 n=7")
    timed("search", lambda: page.keyboard.press("Enter"), "p", "matches")
    timed("flaky", tab("Flaky"), ".strip")
    timed("overview again", tab("Overview"), ".grid a.cell")
    timed("flaky again", tab("Flaky"), ".strip")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    folder = parser.parse_args().folder
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1360, "height": 900})
        page.set_default_timeout(120_000)
        start = time.perf_counter()
        server = psutil.Popen(
            [sys.executable, "-m", "tracker", "dashboard", "--port", str(free_port())],
            cwd=folder,
            env={"TRACKER_CACHE": str(folder / "cache"), **os.environ, "TRACKER_STORE": ".tracker"},
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            address = server.stdout.readline().strip()
            cpu = sum(server.cpu_times()[:2])
            print(
                f"{'the command, until it listens':44}{time.perf_counter() - start:7.2f} s {cpu:7.2f} CPU s"
            )
            visit(page, address, server)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            print(f"peak memory {int(peak[1]) * 1024 / 1e9:.2f} GB; load average {os.getloadavg()[0]:.1f}")
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
