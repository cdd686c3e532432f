"""A document as HTML, Markdown, plain text and PDF."""

import base64
import html
import json
import re
from dataclasses import asdict
from pathlib import Path

import jinja2

from pusula.actions.reports.document import Document
from pusula.data.store.reports import Message

_TEMPLATES = Path(__file__).with_name("templates")
# For each tone, the ink and the ground.
_TONES = {
    "bad": ("#b7282e", "#fbeaea"),
    "care": ("#855500", "#fcf2dc"),
    "good": ("#0d7048", "#e3f4ec"),
    "plain": ("#586274", "#eff1f5"),
}


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters |= {"text": _markdown_text, "line": _one_line}


def as_message(document: Document) -> Message:
    """The HTML needs nothing outside itself, and is styled inline, as mail programs want."""
    digest = {"text": _render("txt", document, brief=False), "brief": _render("txt", document, brief=True)}
    return Message(document.subject, _render("html", document, tones=_TONES), digest)


def with_notice(message: Message, notice: str) -> Message:
    """With a line above everything else."""
    ink, ground = _TONES["care"]
    line = f'<p style="margin:0 0 14px;padding:6px 12px;background:{ground};color:{ink}">{html.escape(notice)}</p>'
    page = re.sub(r'<div role="main"[^>]*>', lambda found: found[0] + line, message.html, count=1)
    return Message(message.subject, page, {form: f"{notice}\n\n{text}" for form, text in message.digest.items()})


def as_markdown(document: Document) -> str:
    return _render("md", document)


def as_pdf(document: Document) -> bytes:
    """The text reaches Typst as data, so none of it is read as markup."""
    import typst

    content = asdict(document)
    for item in (item for section in content["sections"] for item in section["items"] if item["chart"]):
        item["chart"]["png"] = list(base64.b64decode(item["chart"]["png"]))
    inputs = {"document": json.dumps(content), "tones": json.dumps(_TONES)}
    return typst.compile(str(_TEMPLATES / "document.typ"), sys_inputs=inputs)


def _render(suffix: str, document: Document, **more: object) -> str:
    return _ENVIRONMENT.get_template(f"document.{suffix}").render(vars(document), **more)
