import pytest

from pusula.data.readers import layouts
from pusula.data.readers.preview import Preview, preview
from pusula.data.readers.raw import ReadOptions
from tests.samples import write


@pytest.mark.parametrize(
    "content",
    [
        "Export\nUser;sku\n" + "".join(f"00{n};{n}\n" for n in range(50)),
        "".join(f'{{"User": "00{n}", "sku": {n}}}\n' for n in range(50)),
    ],
)
def test_a_file_that_lacks_columns_is_still_shown(content):
    rows = [[f"00{n}", str(n)] for n in range(8)]
    shown = preview(write("f", content), layouts.RUN, ReadOptions(), "f")
    assert shown == Preview(["User", "sku"], rows, {"query_id": "User"}, ["item_id", "rank", "score"], ["User", "sku"])
    mapped = preview(write("f", content), layouts.TRUTH, ReadOptions({"item_id": "sku"}), "f")
    assert (mapped.matched, mapped.lacking) == ({"query_id": "User", "item_id": "sku"}, [])


@pytest.mark.parametrize(
    "text",
    [
        "who,what,n\nann,a,1\nbob,b,c,2\ncem,d,3\n",
        ",who,what,n\n0,ann,a,1\n1,bob,b,2\n",
        "Our export\n\nwho,what,n\nann,a,1\n",
    ],
)
def test_a_data_row_is_not_taken_for_the_header(text):
    assert preview(write("f.csv", text), layouts.RUN, ReadOptions(), "f.csv").header[-3:] == ["who", "what", "n"]
