"""Take the manual's screenshots of the simulated demo again: python docs/take_pictures.py

It needs Chromium. The demo is built in PUSULA_HOME, unless it is there already.
"""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

FOLDER = Path(__file__).with_name("pictures")
WIDTH = 1200
# Each picture's page, and how much of it to show. The top of a page has the label "Simulated data".
PICTURES = {
    "result": ("/experiments/best-sellers", 955),
    "experiments": ("/", 790),
    "why": ("/experiments/best-sellers/why", 655),
    "where": ("/experiments/semantic-search/where", 830),
    "health": ("/experiments/new-app/health", 615),
    "candidates": ("/leaderboard/candidates?truth=holdout", 705),
    "judge": ("/judge", 620),
    "track-record": ("/track-record", 815),
}


def save_small(screenshot, path):
    """A page has few colours, so a palette makes its file about a third of the size."""
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.quantize(colors=256, method=Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE).save(path, optimize=True)


def take_pictures(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        # The server answers a moment before its worker starts, and pages say so until then.
        while "No worker is running" in page.request.get(address).text():
            page.wait_for_timeout(500)
        for name, (path, height) in PICTURES.items():
            page.set_viewport_size({"width": WIDTH, "height": height})
            if not page.goto(address + path).ok:
                raise SystemExit(f"The demo has no page {path}.")
            expect(page.locator(".chart:visible:not(.drawn)")).to_have_count(0, timeout=60_000)
            save_small(page.screenshot(), FOLDER / f"{name}.png")


def main():
    command = [sys.executable, "-m", "pusula_jobs", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            take_pictures(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
