"""The `pusula` command: its start, and its exit status. `contents` lists what it can do."""

import gc
import io
import os
import signal
import sys
from importlib.abc import MetaPathFinder

from pusula.errors import BusyError, InputError
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import Commands

app = Commands(
    name="pusula",
    help="Evaluate recommender and search systems offline and online together.",
    epilog="To see a command's options, run: pusula COMMAND --help",
    no_args_is_help=True,
    rich_markup_mode=None,
)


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
    status = _unless_interrupted(sys.argv[1:])
    # Likewise on the way out.
    gc.freeze()
    sys.exit(status)


def _unless_interrupted(arguments: list[str]) -> int:
    """DuckDB and Arrow turn Ctrl-C into errors of their own, which are then no news."""
    pressed = []

    def interrupt(number: int, _: object) -> None:
        pressed.append(number)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        return run(arguments)
    except Exception:
        if not pressed:
            raise
        return 128 + signal.SIGINT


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
        # Loaded only now, since not every command needs a database.
        from pusula.data.failures import describe_failure

        failure = describe_failure(error)
        if failure is None:
            raise
        return _fail(failure, 1)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"Error: {terminal.plain(message)}", file=sys.stderr)
    return status
