"""How Sphinx builds the manual as a site: make docs

The pages are plain Markdown, so that they also read well in the repository. What only the site needs is added here.
"""

import re
from pathlib import Path

from pygments.lexers.special import TextLexer

CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"

project = "Pusula"
extensions = ["myst_parser"]
myst_heading_anchors = 3
highlight_language = "text"
# Quotes and dashes stay as they are typed, because readers copy them into commands.
smartquotes = False
html_theme = "furo"
html_title = "Pusula"
html_show_copyright = False
html_copy_source = False
html_use_index = False
# A browser cannot fetch the summaries when the site is opened from a folder.
html_show_search_summary = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def navigation(index):
    """The site's menu: each section of the index, with the pages that it links to."""
    menus = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = re.findall(r"\]\(([^)#]+)\.md\)", section)
        menus.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"]))
    return "\n\n".join(menus)


def prepare_page(app, name, source):
    text = source[0].replace("../CHANGELOG.md", "changelog.md")
    if name == "changelog":
        text = CHANGELOG.read_text(encoding="utf-8").replace("](docs/", "](")
    if name == "index":
        text += "\n" + navigation(text)
    source[0] = text


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", prepare_page)
