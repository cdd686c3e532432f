"""One table, as each program saves it."""

from pathlib import Path

WAYS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def saved(frame, way, name="table"):
    WAYS[way](frame, path := Path(f"{name}.{way}"))
    return path
