"""The tutorial, as a reader follows it: block by block, in a shell, from an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import requests

from tests.manual import ROOT, TUTORIAL, blocks, text_of
from tests.processes import serving


def test_the_tutorial_ends_in_the_verdict_that_it_shows(tmp_path, monkeypatch):
    folder = tmp_path / "empty"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PUSULA_HOME")
    page = text_of(TUTORIAL)
    (_, install), *steps, (_, serve) = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    # The installation needs a network, so `make check-install` tries it. This is what it leaves in the shell.
    assert install.endswith('pip install "$CHECKOUT"\n')
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    printed = ""
    for language, block in steps:
        if language == "sh":
            printed = subprocess.check_output(["bash", "-e", "-c", block], stderr=subprocess.STDOUT, text=True)
        elif language == "yaml":
            Path(re.search("Save this as `(.*?)`", page)[1]).write_text(block, encoding="utf-8")
        elif language == "text":
            assert [line for line in block.splitlines() if line not in printed] == [], printed
    (sample,) = blocks(TUTORIAL, "csv")
    assert Path("events.csv").read_text(encoding="utf-8").startswith(sample.splitlines()[0])

    with serving(*serve.split()[1:]) as (_, address):
        analysis = requests.get(f"{address}/api/v1/experiments/home-feed/analysis", timeout=60).json()
    assert (analysis["verdict"]["state"], analysis["verdict"]["advice"]) == ("reversal", "keep")
    assert Path("pusula-data/pusula.db").is_file()
