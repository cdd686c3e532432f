"""The time and peak memory of a whole process."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PUSULA = (sys.executable, "-m", "pusula_jobs")


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float
    output: str = ""
    cpu_seconds: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.mebibytes:,.0f} MiB"

    def __add__(self, other: "Cost") -> "Cost":
        """Of one process after the other."""
        return Cost(
            seconds=self.seconds + other.seconds,
            mebibytes=max(self.mebibytes, other.mebibytes),
            cpu_seconds=self.cpu_seconds + other.cpu_seconds,
        )

    def beside(self, peer: "Cost") -> str:
        quicker, leaner = self.seconds / peer.seconds, self.mebibytes / peer.mebibytes
        return f"{self}: {quicker:.2f} of the time, {leaner:.2f} of the memory"


def measure(*command: object, home: Path | None = None, source: Path | None = None) -> Cost:
    """Keep the caller small: a child's peak memory starts from its parent's."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("PUSULA_")}
    if source:
        settings["PYTHONPATH"] = os.pathsep.join(str(source / package) for package in ("backend", "jobs"))
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=settings | {"PUSULA_HOME": str(home or "")}
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024, output, usage.ru_utime + usage.ru_stime)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        seconds=statistics.median(c.seconds for c in costs),
        mebibytes=statistics.median(c.mebibytes for c in costs),
        output=costs[-1].output,
        cpu_seconds=statistics.median(c.cpu_seconds for c in costs),
    )
