import subprocess
import sys

import pytest

from pusula_jobs.cli import app
from pusula_jobs.cli.contents import CONTENTS


def test_the_help_lists_each_command_on_one_line_under_a_job(pusula):
    lines = [" ".join(line.split()) for line in pusula("--help").splitlines()]
    expected = [
        line
        for job, entries in CONTENTS.items()
        for line in (f"{job}:", *(f"{name} {entry.summary}" for name, entry in entries.items()))
    ]
    assert [line for line in lines if line in expected] == expected


@pytest.mark.parametrize("name", app.commands)
def test_no_sentence_of_the_help_is_cut_off(name, pusula):
    commands = pusula(name, "--help").partition("Commands:")[2]
    assert "..." not in commands


@pytest.mark.parametrize(
    ("arguments", "unneeded"), [(["--help"], {"numpy", "pydantic"}), (["eval", "--help"], {"sqlalchemy", "duckdb"})]
)
def test_a_command_loads_only_what_it_needs(arguments, unneeded):
    program = f"import sys; from pusula_jobs.cli import run; run({arguments}); assert not {unneeded} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_a_fault_names_the_option(pusula):
    assert pusula.refuses("candidates", "march", "--offline", " ").startswith("Error: --offline: ")
