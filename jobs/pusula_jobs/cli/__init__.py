"""The `pusula` command. Each command loads what it needs when it runs, so that starting stays quick."""

import gc
import io
import os
import sys
from importlib.abc import MetaPathFinder

import typer

from pusula.errors import BusyError, InputError
from pusula_jobs.cli import (
    access,
    analysis,
    database,
    experiments,
    exploring,
    foresight,
    importing,
    imports,
    jobs,
    offline,
    reports,
    services,
    split,
    sql_sources,
)

app = typer.Typer(
    help="Evaluate recommender and search systems offline and online together.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    services.app,
    offline.app,
    split.app,
    analysis.app,
    exploring.app,
    foresight.app,
    jobs.app,
    reports.app,
    database.app,
    access.app,
    imports.erasure_app,
):
    app.add_typer(commands)
app.add_typer(importing.app, name="import")
app.add_typer(imports.record_app, name="imports")
app.add_typer(sql_sources.app, name="source")
app.add_typer(experiments.experiment_app, name="experiment")
app.add_typer(experiments.metrics_app, name="metrics")


class _WithoutPandas(MetaPathFinder):
    """Arrow and DuckDB load pandas whenever it is installed, which takes half a second. Only Spark uses it."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas" and "pyspark" not in sys.modules:
            raise ModuleNotFoundError(name=fullname)


def main() -> None:
    # Loading the libraries makes many objects and no garbage, and looking for some takes a tenth of a second.
    gc.set_threshold(100_000)
    # The matrices here are tiny, and idle threads of the linear algebra library would take a core from the engine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutPandas())
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What goes to a file or a program is UTF-8, whatever the locale is.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    status = run(sys.argv[1:])
    # Likewise on the way out.
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Returns the exit status: 2 for bad input, 1 when the database or the disk fails."""
    try:
        app(arguments, prog_name="pusula")
    except SystemExit as exit_:
        return int(exit_.code or 0)
    except InputError as error:
        return _fail(str(error), 2)
    except BusyError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename or 'The disk'}: {error.strerror or error}.", 1)
    except Exception as error:
        import duckdb
        from sqlalchemy.exc import DBAPIError

        if isinstance(error, DBAPIError):
            return _fail(f"The database failed: {error.orig}", 1)
        if isinstance(error, duckdb.OutOfMemoryException):
            return _fail("A query ran out of memory or of disk. Raise PUSULA_MEMORY_MB, or make room.", 1)
        if isinstance(error, duckdb.IOException):
            return _fail(str(error).splitlines()[0], 1)
        raise
    return 0


def _fail(message: str, status: int) -> int:
    from pusula_jobs.cli.terminal import plain

    print(f"Error: {plain(message)}", file=sys.stderr)
    return status
