"""The kinds of column that the tables share."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pusula.times import as_utc


class UtcTime(sa.TypeDecorator[datetime]):
    """Stored without a zone and always in UTC, so that no server or session setting can shift it."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value)


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def serial_id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def required(name: str, kind: type[sa.types.TypeEngine[Any]] = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def owner(name: str) -> sa.Column[int]:
    """A bulk row's import or data set. It has no foreign key, which would be checked for every row loaded."""
    return sa.Column(name, sa.BigInteger, nullable=False, index=True)
