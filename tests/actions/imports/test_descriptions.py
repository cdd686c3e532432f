from pathlib import Path

import pytest

from pusula.data.descriptions import item_table, query_table


def load(pusula, kind, text, *before):
    Path("file.csv").write_text(text)
    return pusula("import", kind, *before, "file.csv")


def test_items_keep_every_column_and_a_later_file_overrides(each_database, pusula, workspace):
    load(pusula, "items", "id,name,description,image,category\n1,Boot,Warm,/1.png,shoes\n2,Hat,,,hats\n")
    load(pusula, "items", "item_id,category,price\n1,boots,9.50\n3,,2\n")
    table = item_table(workspace).sort_by("item_id")
    assert table.to_pydict() == {
        "item_id": ["1", "2", "3"],
        "title": ["Boot", "Hat", None],
        "released": [None, None, None],
        "text": ["Warm", None, None],
        "image_url": ["/1.png", None, None],
        "category": ["boots", "hats", None],
        "price": ["9.50", None, "2"],
    }
    pusula("imports", "undo", 2)
    assert item_table(workspace, ids=["1"])["category"].to_pylist() == ["shoes"]


@pytest.mark.parametrize("header", ["query_id,text", "qid,query", "_id,text", "id,query"])
def test_queries_are_read_under_their_usual_names(pusula, workspace, header):
    load(pusula, "queries", f"{header},intent\n007,red shoes,buy\n")
    load(pusula, "queries", f"{header},intent\n007,red shoes,buy\n")
    assert query_table(workspace).to_pylist() == [{"query_id": "007", "text": "red shoes", "intent": "buy"}]
    pusula("imports", "undo", 1)
    assert query_table(workspace).num_rows == 0


def test_a_file_of_ids_alone_and_one_with_two_ids_are_refused(pusula):
    Path("bare.csv").write_text("item_id\na\n")
    Path("two.csv").write_text("id,item\n1,Boot\n")
    assert "no column beside" in pusula.refuses("import", "items", "bare.csv")
    assert "--map item_id=" in pusula.refuses("import", "items", "two.csv")


def test_an_erased_user_goes_and_stays_out_but_a_search_with_that_id_is_kept(pusula, workspace):
    queries = "query_id,text\nann,Ann\nbob,Bob\n7,red shoes\n"
    load(pusula, "queries", queries)
    load(pusula, "truth", "query_id,item_id\n7,a\n", "searches")
    pusula("erase-user", "ann")
    pusula("erase-user", "7", "--keep", "searches")
    load(pusula, "queries", queries + "cy,Cy\n")
    assert sorted(query_table(workspace)["query_id"].to_pylist()) == ["7", "bob", "cy"]
