"""The manual's pages, and the examples in them. A page is named by its path in the repository."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]
TUTORIAL = "docs/tutorial.md"
SURFACE_GUIDES = ("docs/guides/feed.md", "docs/guides/widget.md", "docs/guides/search.md")
# These run until they are stopped, or need Docker. Other tests start what they would.
_NOT_RUN = ("make ", "docker ", "printf ", "pusula serve")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands(page):
    """A command goes on while a line ends in a backslash or the next is indented."""
    text = re.sub(r"\\?\n +", " ", "".join(blocks(page, "sh")))
    return [line for line in text.splitlines() if line and not line.startswith(_NOT_RUN)]
