"""Takes the README's picture of `tracker demo`.

python -m tests.benchmarks.dashboard_screenshot
"""

import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.dashboards.browsing import launch, settle
from tests.ports import free_port

PICTURE = Path(__file__).resolve().parents[2] / "docs" / "dashboard.png"


def main():
    command = [sys.executable, "-m", "tracker", "demo", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip() or sys.exit("The demo did not start.")
            with sync_playwright() as playwright:
                page = launch(playwright).new_page(
                    viewport={"width": 1280, "height": 1200}, device_scale_factor=1.5
                )
                page.goto(address)
                settle(page)
                end = page.locator("#end-of-page").bounding_box()["y"]
                page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": 1280, "height": end})
        finally:
            server.terminate()
    print(f"Wrote {PICTURE}.")


if __name__ == "__main__":
    main()
