"""What no page should say."""

import re

import pytest

from pusula.server.dashboard.forms.experiment_fields import FIELDS

ENDED = [
    f"/experiments/{key}{tab}"
    for key in ("lost", "won", "mixed")
    for tab in ("", "/why", "/where", "/segments", "/health")
]
ANY_HOME = ["/", "/product", "/explore", "/track-record", "/leaderboard", "/reports", "/data", "/glossary", "/register"]
FILLED = ["/experiments/draft", "/experiments/won/edit", "/leaderboard/candidates?truth=march", "/data/imports/1"]
PATHS = "|".join(re.escape(field.path) for field in FIELDS if "." in field.path)
# No page has a control for these commands.
FOR_ANOTHER_DOOR = re.compile(rf"(?<!\S)--[a-z]+|\b(?:{PATHS})\b|\bpusula (?!worker|demo|experiment apply FILE)[a-z-]+")


@pytest.mark.parametrize("address", [*ENDED, *ANY_HOME, *FILLED])
def test_a_page_names_no_option_command_or_path(site, address):
    assert FOR_ANOTHER_DOOR.findall(site.page(address).text) == []


def test_nor_does_an_empty_one(own_site):
    assert FOR_ANOTHER_DOOR.findall(" ".join(own_site.page(address).text for address in ANY_HOME)) == []


@pytest.mark.parametrize("address", ENDED)
def test_an_ended_experiment_does_not_say_so_far(site, address):
    assert "so far" not in site.page(address).text.lower()
