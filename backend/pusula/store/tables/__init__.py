"""The schema. A change here needs a migration."""

from pusula.store.tables.access import *  # noqa: F403
from pusula.store.tables.columns import metadata as metadata
from pusula.store.tables.data import *  # noqa: F403
from pusula.store.tables.jobs import *  # noqa: F403
from pusula.store.tables.results import *  # noqa: F403
