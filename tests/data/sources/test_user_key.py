from hashlib import md5

from pusula.data.sources.sql import one_row, open_session, text, user_key


def test_a_key_is_the_last_half_of_the_md5_as_in_stored_copies(tmp_path):
    with open_session(tmp_path, 128) as session:
        (key,) = one_row(session, f"SELECT {user_key(text('gül'))}")
    assert key == int.from_bytes(md5("gül".encode()).digest()[8:], "little") >> 1
