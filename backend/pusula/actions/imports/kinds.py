"""Each kind of import and its options. The command line, the API and the upload page are all made from these."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from pusula.actions.imports.descriptions import import_items, import_queries
from pusula.actions.imports.events import DEFAULT_SOURCE, EventOptions, import_events
from pusula.actions.imports.history import import_history
from pusula.actions.imports.labels import import_labels
from pusula.actions.imports.offline import import_run, import_scores, import_truth
from pusula.actions.imports.outcomes import Blank, import_outcomes
from pusula.actions.imports.transaction import ImportOptions, Report
from pusula.actions.imports.ubi import import_ubi
from pusula.actions.imports.users import import_users
from pusula.data.readers import layouts
from pusula.data.readers.folders import data_files
from pusula.data.readers.raw import DateOrder, Ranks, ReadOptions, column_names, typed_delimiter
from pusula.data.readers.typed_pairs import grades_of, renames_of, types_of
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import Definition, Name, Text
from pusula.times import parse_time


@dataclass(frozen=True)
class Given:
    """What an import gets beside its options."""

    paths: Sequence[Path]
    # A ground truth's training side.
    train: Path | None = None
    most_mb: int | None = None
    progress: Callable[[str, float], None] = lambda step, share: None


class Upload(Definition):
    """How to read a file."""

    label: ClassVar[str]
    # None where a protocol says what the fields are.
    layout: ClassVar[layouts.Layout | None]
    # On the command line: the field that comes before the file, and whether there may be several files.
    first: ClassVar[str | None] = None
    takes_several: ClassVar[bool] = False

    map: list[Text] = Field([], description="OURS=THEIRS reads the file's column THEIRS as OURS.")
    timezone: Name = Field("UTC", title="Time zone", description="The time zone of times that name none.")
    date_order: DateOrder | None = Field(
        None, title="Date order", description="Day or month first, where 03/04/2026 leaves doubt."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, title="Decimal mark", description="The decimal mark, where 1,250 leaves doubt."
    )
    encoding: Name | None = Field(None, title="Encoding", description="The text encoding, such as cp1254.")
    sheet: Name | None = Field(None, title="Sheet", description="The sheet to read, if several have the columns.")
    columns: Text | None = Field(
        None, title="Columns", description="For a file with no header, such as user_id,item_id,-. A - skips a column."
    )
    delimiter: str | None = Field(
        None, title="Delimiter", description="What separates the fields, such as ::, tab or space."
    )
    ignore: list[Name] = Field([], description="Columns to leave unread.")
    skip_bad: bool = Field(False, description="Set bad rows aside instead of refusing the file.")
    dry_run: bool = Field(False, description="Check everything and store nothing.")

    def reading(self, most_mb: int | None) -> ReadOptions:
        return ReadOptions(
            most_mb=most_mb,
            renames=renames_of(self.map),
            columns=column_names(self.columns),
            delimiter=typed_delimiter(self.delimiter),
            ignored=frozenset(self.ignore),
            **self.model_dump(
                include={"timezone", "date_order", "decimal", "encoding", "sheet", "first_position", "ranks"}
            ),
        )

    def _options(self, given: Given) -> ImportOptions:
        return ImportOptions(self.reading(given.most_mb), self.dry_run, self.skip_bad, given.progress)

    @abstractmethod
    def load(self, workspace: Workspace, given: Given) -> Report: ...


_Truth = Annotated[Name, Field(title="Ground truth", description="The ground truth that this belongs to.")]


class _OfEvents(Upload):
    takes_several = True

    experiment: Name | None = Field(None, title="Experiment", description="The experiment of rows that name none.")
    type: list[Text] = Field([], title="Event types", description="OURS=THEIRS, such as click=item_opened.")
    first_position: int = Field(1, ge=0, le=1, title="First position", description="The position of a list's top item.")


class EventsUpload(_OfEvents):
    """Exposures, impressions, clicks, saves, visits and your own types."""

    label, layout = "Events", layouts.EVENTS

    source: Name = Field(DEFAULT_SOURCE, title="Source", description="The system that gave the events their ids.")

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_events(
            workspace,
            data_files(given.paths),
            EventOptions(self.experiment, types_of(self.type), self.source),
            self._options(given),
        )


class UbiUpload(_OfEvents):
    """User Behavior Insights queries and events, as JSON or JSON Lines."""

    label, layout = "Searches (UBI)", None

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_ubi(
            workspace, data_files(given.paths), EventOptions(self.experiment, types_of(self.type)), self._options(given)
        )


class TruthUpload(Upload):
    """A ground truth: the items that are relevant to each user or query."""

    label, layout, first = "Ground truth", layouts.TRUTH, "name"

    name: Name = Field(title="Name", description="A known name gets a new version.")
    min_grade: float | None = Field(
        None, title="Lowest relevant grade", description="The lowest grade that is relevant. By default, any above 0."
    )
    grade: list[Text] = Field([], title="Words for grades", description="WORD=GRADE, such as Exact=2.")

    def reading(self, most_mb: int | None) -> ReadOptions:
        return replace(super().reading(most_mb), grades=grades_of(self.grade))

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_truth(workspace, self.name, given.paths[0], self.min_grade, given.train, self._options(given))


class LabelsUpload(Upload):
    """More grades for a stored ground truth, such as a drawn file that has been filled in. Empty ones are skipped."""

    label, layout, first = "Labels", layouts.LABELS, "truth"

    truth: _Truth
    rater: Name | None = Field(None, title="Rater", description="Who graded the rows that name no one.")
    by_model: bool = Field(False, title="Model-labelled", description="A model gave them, so they only predict grades.")
    grade: list[Text] = Field([], title="Words for grades", description="WORD=GRADE, such as Exact=2.")

    def reading(self, most_mb: int | None) -> ReadOptions:
        return replace(super().reading(most_mb), grades=grades_of(self.grade))

    def load(self, workspace: Workspace, given: Given) -> Report:
        options = self._options(given)
        return import_labels(workspace, self.truth, given.paths[0], options, rater=self.rater, by_model=self.by_model)


class RunUpload(Upload):
    """A model's ranked lists."""

    label, layout, first = "Run", layouts.RUN, "model"

    model: Name = Field(title="Model", description="As experiments name it.")
    truth: _Truth
    trained_until: Name | None = Field(None, title="Trained until", description="The end of the training data.")
    ranks: Ranks | None = Field(
        None,
        title="Ranks",
        description="Where ranks have gaps: exact keeps them, and order closes them. rows takes the file's order.",
    )

    def load(self, workspace: Workspace, given: Given) -> Report:
        until = parse_time(self.trained_until, "--trained-until", self.timezone) if self.trained_until else None
        return import_run(workspace, self.model, given.paths[0], self.truth, until, self._options(given))


class ScoresUpload(Upload):
    """Offline results that were computed elsewhere."""

    label, layout = "Scores", layouts.SCORES

    truth: _Truth

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_scores(workspace, given.paths[0], self.truth, self._options(given))


class OutcomesUpload(Upload):
    """A finished test, as one row for each user. It ends the experiment."""

    label, layout, first = "Outcomes", layouts.OUTCOMES, "experiment"

    experiment: Name = Field(title="Experiment", description="Its key.")
    blank: Blank | None = Field(
        None, title="Empty cells", description="A metric's empty cell counts as 0, or leaves its user out of it."
    )

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_outcomes(workspace, self.experiment, given.paths[0], self.blank, self._options(given))


class UsersUpload(Upload):
    """Users' attributes, for segments."""

    label, layout = "Users", layouts.USERS

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_users(workspace, given.paths[0], self._options(given))


class ItemsUpload(Upload):
    """Items' titles, texts, pictures and release dates. Any other column is kept too."""

    label, layout = "Items", layouts.ITEMS

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_items(workspace, given.paths[0], self._options(given))


class QueriesUpload(Upload):
    """The text of each query. Any other column is kept too."""

    label, layout = "Queries", layouts.QUERIES

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_queries(workspace, given.paths[0], self._options(given))


class HistoryUpload(Upload):
    """Past experiments, for the track record."""

    label, layout = "History", layouts.HISTORY

    def load(self, workspace: Workspace, given: Given) -> Report:
        return import_history(workspace, given.paths[0], self._options(given))


KINDS: dict[str, type[Upload]] = {
    "events": EventsUpload,
    "ubi": UbiUpload,
    "truth": TruthUpload,
    "labels": LabelsUpload,
    "run": RunUpload,
    "scores": ScoresUpload,
    "outcomes": OutcomesUpload,
    "users": UsersUpload,
    "items": ItemsUpload,
    "queries": QueriesUpload,
    "history": HistoryUpload,
}
