"""Settings of the worker, the report and the logs."""

from datetime import time
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

SHORTEST_RETENTION, LONGEST_RETENTION = 30, 10_000
_ANY_CASE = BeforeValidator(lambda text: str(text).lower())


def _without_zone(clock: time) -> time:
    if clock.tzinfo:
        raise ValueError("write a time such as 09:00, and give its zone in PUSULA_REPORT_TIMEZONE")
    return clock


class JobSettings(BaseModel):
    worker_seconds: float = Field(10, ge=0.1, le=86_400, description="How often the worker looks for new data.")
    retention_days: int | None = Field(
        None,
        ge=SHORTEST_RETENTION,
        le=LONGEST_RETENTION,
        description="The worker expires events that are older than this many days. By default none expire.",
    )
    report_timezone: ZoneInfo = Field(
        ZoneInfo("UTC"), description="The zone of the report's weeks and of its schedule, such as Europe/Istanbul."
    )
    report_day: Annotated[Weekday, _ANY_CASE] = Field("monday", description="The day on which the report is sent.")
    report_time: Annotated[time, AfterValidator(_without_zone)] = Field(
        time(9), description="The local time at which the report is sent."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = Field(
        "info", description="debug, info, warning or error. At debug, each request is logged."
    )
    log_format: Annotated[Literal["auto", "json", "text"], _ANY_CASE] = Field(
        "auto", description="json or text. auto is text on a terminal, and JSON elsewhere."
    )
