"""The schema. A change here needs a migration."""

from pusula.data.store.tables.access import *  # noqa: F403
from pusula.data.store.tables.columns import metadata as metadata
from pusula.data.store.tables.data import *  # noqa: F403
from pusula.data.store.tables.jobs import *  # noqa: F403
from pusula.data.store.tables.judging import *  # noqa: F403
from pusula.data.store.tables.results import *  # noqa: F403
