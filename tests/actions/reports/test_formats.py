import io
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pypdf
import pytest
import typst

from tests.samples import analyse, traffic

DOCKERFILE = Path(__file__).parents[3] / "Dockerfile"


def font_folders(packages):
    listed = shutil.which("dpkg") and subprocess.run(
        ["dpkg", "-L", *packages], capture_output=True, text=True, check=False
    )
    if not listed or listed.returncode:
        pytest.skip(f"not all of {packages} are installed")
    return sorted(
        {str(Path(each).parent) for each in listed.stdout.splitlines() if re.search(r"\.(otf|ttf|ttc)$", each)}
    )


def test_a_pdf_shows_japanese_with_only_the_images_fonts(pusula, monkeypatch):
    folders = font_folders(re.findall(r"fonts-[\w-]+", DOCKERFILE.read_text()))
    monkeypatch.setattr(typst, "compile", partial(typst.compile, font_paths=folders, ignore_system_fonts=True))
    analyse(pusula, traffic(users=50), title="おすすめ商品のテスト")
    pusula("report", "--week", "2025-W11")
    drawn = {}
    for page in pypdf.PdfReader(io.BytesIO(Path("pusula-2025-W11.pdf").read_bytes())).pages:
        page.extract_text(visitor_text=lambda text, _, __, font, ___: drawn.update(dict.fromkeys(text, font)))
    assert all("NotoSansCJK" in drawn[letter]["/BaseFont"] for letter in "おすめ商品テスト")
