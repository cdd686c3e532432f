"""User Behavior Insights, as its versions and OpenSearch write it."""

import json

import pytest

from tests.samples import copied, write

QUERY = {"query_id": "s1", "client_id": "c1", "timestamp": "2025-03-04T10:00:00Z", "query_response_hit_ids": ["a", "b"]}
CLICK = {"action_name": "click", "query_id": "s1", "client_id": "c1", "timestamp": "2025-03-04T10:00:05Z"}
SHOWN = "SELECT user_id, item_id, position FROM events WHERE type = 'impression' ORDER BY ALL"


def load(pusula, documents):
    return pusula("import", "ubi", write("ubi.jsonl", "\n".join(map(json.dumps, documents))))


@pytest.mark.parametrize(
    "documents",
    [
        pytest.param([{"index": {"_index": "ubi_queries"}}, QUERY], id="bulk request"),
        pytest.param([{"took": 1, "hits": {"hits": [{"_source": QUERY}]}}], id="search response"),
        pytest.param([QUERY | {"client_id": None}, CLICK], id="no client"),
        pytest.param([QUERY | {"client_id": "search-service"}, CLICK], id="a service as the client"),
    ],
)
def test_a_search_belongs_to_the_person_who_made_it(pusula, workspace, documents):
    load(pusula, documents)
    assert copied(workspace, SHOWN) == [("c1", "a", 1), ("c1", "b", 2)]


def test_users_who_share_a_client_stay_apart(pusula, workspace):
    load(pusula, [QUERY | {"query_id": user, "user_id": user, "query_response_hit_ids": ["a"]} for user in "uvw"])
    assert copied(workspace, SHOWN) == [(user, "a", 1) for user in "uvw"]


def test_a_later_page_continues_the_positions(pusula, workspace):
    load(pusula, [QUERY | {"query": json.dumps({"from": 10, "size": 2})}])
    assert copied(workspace, SHOWN) == [("c1", "a", 11), ("c1", "b", 12)]


def test_an_impression_event_that_repeats_a_hit_still_names_the_variant(pusula, workspace):
    attributes = {"object": {"object_id": "a"}, "experiment": "feed", "variant": "b"}
    load(pusula, [QUERY, CLICK | {"action_name": "impression", "event_attributes": attributes}])
    assert copied(workspace, SHOWN) == [("c1", "a", 1), ("c1", "b", 2)]
    assert copied(workspace, "SELECT user_id, variant FROM events WHERE type = 'exposure'") == [("c1", "b")]


@pytest.mark.parametrize("ordinal", [2, {"index": 2}])
@pytest.mark.parametrize("hits", ["query_response_hit_ids", "query_response_object_ids"])
def test_each_versions_hits_and_position(pusula, workspace, hits, ordinal):
    query = {name: value for name, value in QUERY.items() if name != "query_response_hit_ids"} | {hits: ["a", "b"]}
    load(
        pusula, [query, CLICK | {"event_attributes": {"object": {"object_id": "b"}, "position": {"ordinal": ordinal}}}]
    )
    assert copied(workspace, SHOWN) == [("c1", "a", 1), ("c1", "b", 2)]
    assert copied(workspace, "SELECT item_id, position FROM events WHERE type = 'click'") == [("b", 2)]
