"""A digest of all that an analysis reads. If it is the same, so is the result."""

from dataclasses import dataclass

from pusula.data.engine.users.census import Census
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.past import Past
from pusula.data.engine.users.queries import QueryIds
from pusula.data.engine.users.unknown_users import count_unknown_users
from pusula.data.sources.sql import digest_of, one_row
from pusula.digests import hashed


@dataclass(frozen=True)
class Contents:
    digest: str
    # The last import that gave these users an attribute.
    users_import: int | None
    # Of what the causes read from long before.
    past_digest: str = ""


def read_contents(cohort: Cohort, census: Census, asked: QueryIds | None, past: Past | None) -> Contents:
    """An analysis reads the events of the users who have one that names it, and their attributes.

    For the offline queries it also reads attributes, and the `past`. Nothing of any other user's can change it,
    but it counts the events that have no known user.
    """
    session = cohort.session
    log = cohort.log
    read: list[object] = [census.digest, cohort.enrolment.unplaced]
    if (unknown := count_unknown_users(cohort)).total:
        read.append(sorted(map(repr, (*unknown.naming.items(), *unknown.unnamed.items()))))
    users_import = None
    earlier = ""
    if log.attributes:
        users = f"SELECT user_key FROM {cohort.named}"
        users += f" UNION ALL SELECT user_key FROM {asked.table}" if asked else ""
        values = digest_of("user_key", "id_key", "attribute", "value", "valid_from", "import_id")
        query = f"SELECT max(import_id), {values} FROM {log.attributes} WHERE user_key IN ({users})"
        users_import, described = one_row(session, query)
        read += [described, log.attribute_names]
    if past:
        known = (
            f"SELECT {digest_of('item_id')} FROM {past.items} WHERE item_id IN (SELECT item_id FROM {cohort.clicks})"
        )
        earlier = hashed([one_row(session, known), past.has_items, past.unseen_share, past.seen_digest], 12)
    return Contents(hashed(read, 64), users_import, earlier)
