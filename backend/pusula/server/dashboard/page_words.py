"""Shared messages name an option as the command line does, and a field by its path. A page names its own controls."""

import re

from pusula.actions.imports.kinds import KINDS
from pusula.server.dashboard.forms.experiment_fields import FIELDS, REVISION_LABELS

_OF_PATHS = {field.path: field.label.removesuffix(", in %") for field in FIELDS}
_OF_OPTIONS = {
    **{name: field.title for kind in KINDS.values() for name, field in kind.model_fields.items() if field.title},
    **REVISION_LABELS,
    "ignore": "Leave unread",
    "train": "Training side",
    "items": "Items",
}
_NESTED_PATHS = "|".join(re.escape(path) for path in sorted(_OF_PATHS, key=len, reverse=True) if "." in path)
_VALUE = r"""('[^']*'|\S+?)(?=[.,]?(?: |$))"""
# Where the control is no field with a label, or the sentence needs other words. They are applied in this order.
_REWORDINGS = (
    (r"Name yours with --map (\w+)=THEIR_NAME", r"Choose the one that holds \1"),
    (r"Pass --map (\w+)=.+ or --map \1=.+", r"Choose the one that holds \1."),
    (r"pass --map (\w+)=.+ pass --ignore .+", r"choose it as \1. If not, leave it unread."),
    (r"(?:pass|write) --map (\w+)=(?:THEIR|ITS)_NAME", r"choose the column as \1"),
    (r"(?:with )?--map (\w+)=THEIR_NAME", r"in the field \1"),
    (rf"(?:pass )?--map (\w+)={_VALUE}", r"write \2 in the field \1"),
    (r"--ignore each", "leave each unread"),
    (rf"(?:pass )?--ignore {_VALUE}", r"leave \1 unread"),
    (r": --grade .+", ". Write them under --grade, each on a line as WORD=GRADE."),
    (r"(--(?:ranks|blank|decimal|date-order|first-position)) (\w+)", r"\1 to \2"),
    (r"(--(?:sheet|experiment)) [A-Z]+\b", r"\1"),
    (r" \(in eval, [^)]*\)", ""),
    (r"pass --skip-bad to set", "tick the box that sets"),
    (r"with pusula judge guide", "on the leaderboard's Labels tab"),
    (r"Settle it with a sample of labels: pusula judge draw[^.]*\.", "Settle it on the leaderboard's Labels tab."),
    (r"pass --replace", "press Edit"),
    (r"\bPass --", "Set --"),
    (r"\bpass --", "set --"),
    (r"\bexclude\.users\.(?:\d+\.)?(\S+):", r"Users to leave out, by \1:"),
    (r"\bvariants\.([^;:]+)\.(weight|model):", r"The \2 of \1:"),
)


def in_page_words(text: str) -> str:
    for pattern, words in _REWORDINGS:
        text = re.sub(pattern, words, text)
    # An entry of a history, such as `online.metric: ctr → saves`.
    text = re.sub(r"(?<![\w.])([\w.]+): (?=[^;]*→)", lambda path: f"{_OF_PATHS.get(path[1], path[1])}: ", text)
    text = re.sub(rf"(?<![\w.])({_NESTED_PATHS})\b(?!\.\w)", lambda path: f"“{_OF_PATHS[path[1]]}”", text)
    return re.sub(r"(?<![\w-])--([a-z-]+)", _label, text)


def _label(option: re.Match[str]) -> str:
    label = _OF_OPTIONS.get(option[1].replace("-", "_"))
    return f"“{label}”" if label else option[0]
