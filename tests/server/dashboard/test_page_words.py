import ast
import re
from pathlib import Path

import pytest

import pusula
from pusula.server.dashboard.page_words import in_page_words

SOURCE = Path(pusula.__file__).parent
# Their messages reach the upload page, the forms or a leaderboard.
SHARED = ("data/readers", "actions/imports", "actions/experiments", "methods/definition", "methods/ranking/leakage.py")


def messages():
    """Each text in the source that names an option, with x for whatever is filled in."""
    for path in (path for place in SHARED for path in (SOURCE / place, *(SOURCE / place).rglob("*.py"))):
        if path.is_dir():
            continue
        tree = ast.parse(path.read_text(encoding="utf-8"))
        parts = {id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in parts:
                yield node.value


def test_no_shared_message_keeps_an_option_on_a_page():
    naming = [text for text in messages() if re.search(r" --[a-z]", text)]
    assert len(naming) > 50
    assert [text for text in map(in_page_words, naming) if re.search(r"--[a-z]", text)] == []


@pytest.mark.parametrize(
    ("message", "on_a_page"),
    [
        ("Pass --date-order dmy or mdy.", "Set “Date order” to dmy or mdy."),
        ("Give the reason with --amend.", "Give the reason with “Reason for the change”."),
        ("Amended (online.metric: ctr → saves): late", "Amended (Online metric: ctr → saves): late"),
        ("Set offline.query to say.", "Set “A query is” to say."),
        ('"SELECT 1 --note" is in my.online.metric.csv', '"SELECT 1 --note" is in my.online.metric.csv'),
    ],
)
def test_options_and_paths_become_labels(message, on_a_page):
    assert in_page_words(message) == on_a_page
