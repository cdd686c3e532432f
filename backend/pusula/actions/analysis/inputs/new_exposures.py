"""A quick way to see that running experiments' results no longer hold. One look at the log serves them all."""

from collections.abc import Collection
from datetime import datetime

import pyarrow as pa

from pusula.data.engine.days.log import open_log
from pusula.data.engine.window import ENROLS
from pusula.data.sources.sql import Session, sent
from pusula.data.store import experiments, results
from pusula.data.workspace import Workspace
from pusula.times import to_micros


def with_new_exposures(workspace: Workspace, keys: Collection[str], now: datetime) -> set[str]:
    """Those that have enrolled or shown someone something since their result. Of the others it says nothing."""
    known = []
    with workspace.database.read() as connection:
        for key, (_, provenance) in results.current_verdicts(connection).items():
            stamp = results.analysis_stamp(connection, key) if key in keys else None
            if stamp and (start := experiments.get(connection, key).spec.start):
                known.append(
                    {
                        "experiment": key,
                        "began": to_micros(start),
                        "computed": to_micros(stamp.computed_at),
                        "last_import": provenance["last_event_import"] or 0,
                    }
                )
    if not known or workspace.settings.engine == "spark":
        return set()
    rows = pa.Table.from_pylist(known)

    def look(session: Session) -> set[str]:
        with workspace.snapshot(session) as snapshot:
            log = open_log(snapshot, min(rows["began"].to_pylist()), to_micros(now), memory=workspace.copy.memory)
        columns = "experiment, variant, timestamp, import_id"
        found = session.sql(f"""
            SELECT DISTINCT experiment FROM (
                SELECT {columns} FROM {log.showings} UNION ALL SELECT {columns} FROM {log.others} WHERE {ENROLS}
            ) JOIN {sent(session, "analysed", rows)} USING (experiment)
            WHERE variant IS NOT NULL AND timestamp >= began AND (timestamp >= computed OR import_id > last_import)
        """)
        return {key for (key,) in found.fetchall()}

    return workspace.reading(look)
