"""Write a split where a training script can read it."""

from pathlib import Path

import pyarrow as pa
from pyarrow import csv
from pydantic import TypeAdapter

from pusula.errors import InputError
from pusula.methods.ranking.splits import Split, SplitProtocol


def write_split(split: Split, folder: Path) -> None:
    """Ids are written exactly as they are, because a run has to give them back."""
    partial = {name: folder / f".{name}.partial" for name in ("train.csv", "truth.csv", "protocol.json")}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, side in (("train.csv", split.training), ("truth.csv", split.truth)):
            table = side.table()
            # Under this name the grades cannot be read later without their threshold.
            if split.protocol.min_grade is not None:
                table = table.rename_columns({"grade": "rating"})
            times, table = table["timestamp"].cast(pa.timestamp("us", "UTC")), table.drop_columns("timestamp")
            csv.write_csv(table.append_column("timestamp", times) if side.period else table, partial[name])
        partial["protocol.json"].write_bytes(TypeAdapter(SplitProtocol).dump_json(split.protocol, indent=2) + b"\n")
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror or error}.") from None
    for name, path in partial.items():
        path.replace(folder / name)
