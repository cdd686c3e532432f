"""A report or an alert in the form and length that a chat service takes."""

import html
import json
import textwrap
from collections.abc import Callable
from typing import Any

from pusula.data.store.reports import Message

_SLACK_HEADER, _SLACK_SECTION = 150, 3000
# Two sections in a row always hold more than one can, so this fits in Slack's 50 blocks.
_SLACK_TEXT = 30_000
# Teams takes 28 KB, which includes the title and the card.
_TEAMS_BYTES = 24_000


def fitted(message: Message, room: int, size: Callable[[str], int] = len) -> str:
    """The whole text, or else its short form, or else as much of that as there is room for."""
    text = next((each for each in (message.digest["text"], message.digest["brief"]) if size(each) <= room), None)
    if text is None:
        text = message.digest["brief"]
        while text and size(f"{text}…") > room:
            text = text[: min(len(text) * room // size(f"{text}…"), len(text) - 1)]
        text += "…"
    return str(text)


def for_slack(message: Message, site: str | None) -> dict[str, Any]:
    """Plain text in blocks: Slack folds a long attachment, and would read users' text as markup."""

    def plain(kind: str, text: str) -> dict[str, Any]:
        return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}

    sections = [""]
    for line in fitted(message, _SLACK_TEXT).splitlines():
        for piece in [line] if len(line) < _SLACK_SECTION else textwrap.wrap(line, _SLACK_SECTION - 1):
            sections += [""] if len(sections[-1]) + len(piece) >= _SLACK_SECTION else []
            sections[-1] += f"{piece}\n"
    title = message.subject if len(message.subject) <= _SLACK_HEADER else f"{message.subject[: _SLACK_HEADER - 1]}…"
    blocks = [plain("header", title), *(plain("section", each.strip()) for each in sections if each.strip())]
    if site:
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": f"<{site}|Open Pusula>"}})
    return {"text": html.escape(message.subject, quote=False), "blocks": blocks}


def teams_text(message: Message) -> str:
    def spaced(text: str) -> str:
        return "\n\n".join(inert(line.strip()) for line in text.splitlines() if line.strip())

    return spaced(fitted(message, _TEAMS_BYTES, lambda text: len(json.dumps(spaced(text)))))


def for_teams(message: Message, site: str | None) -> dict[str, Any]:
    title = {"type": "TextBlock", "text": inert(message.subject), "wrap": True, "weight": "Bolder", "size": "Medium"}
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [title, {"type": "TextBlock", "text": teams_text(message), "wrap": True}],
        "actions": [{"type": "Action.OpenUrl", "title": "Open Pusula", "url": site}] if site else [],
        "msteams": {"width": "Full"},
    }
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


def inert(text: str) -> str:
    """Teams would make a link or a mention of these."""
    return text.replace("](", "] (").replace("<at>", "< at>")
