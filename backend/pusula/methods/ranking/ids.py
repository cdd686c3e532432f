"""Ids as numbers: each id's place among the distinct ones."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.background import each_of

Codes = NDArray[np.int32]
_Words = NDArray[np.uint64]

_WORTH_PACKING = 1000
# Among fewer ids than this, Arrow's table stays in the processor's cache, and is quicker.
_WORTH_SEARCHING_PACKED = 250_000
_FIRST_BYTES = np.array([256**size - 1 for size in range(9)], "<u8")
# So many rows' intermediate arrays stay in the processor's cache.
_ROWS_AT_ONCE = 1 << 16
_SAMPLE_ROWS = 1000
_MOST_SLOT_BITS = 22
# 2**64 divided by the golden ratio, which spreads similar ids evenly.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def encode(ids: pa.ChunkedArray, *, ordered: bool = False) -> tuple[pa.Array, Codes]:
    """The distinct ids, in byte order or as first seen, and each row's place among them."""
    return _encoded(ids, ordered=ordered, as_seen=not ordered)


def encode_in_any_order(ids: pa.ChunkedArray) -> tuple[pa.Array, Codes]:
    """As `encode`, and quicker. The same ids always get the same order."""
    return _encoded(ids, ordered=False, as_seen=False)


def places(ids: pa.Array, among: pa.Array) -> Codes:
    """Where each id stands in `among`; −1 if it does not."""
    one = other = None
    if len(among) >= _WORTH_SEARCHING_PACKED and isinstance(ids, pa.Array) and isinstance(among, pa.Array):
        one, other = (_as_words(pa.chunked_array([each])) for each in (ids, among))
    if one is None or other is None:
        found: Codes = pc.index_in(ids, value_set=among).fill_null(-1).to_numpy()
        return found
    distinct, codes = _by_slots(np.append(one, other))
    place = np.full(len(distinct), -1, np.int32)
    # Backwards, so that an id that stands in several places gets its first.
    place[codes[len(one) :][::-1]] = np.arange(len(other))[::-1]
    return place.take(codes[: len(one)])


def byte_order(ids: pa.Array) -> Codes:
    """Each id's place once they are sorted."""
    place = np.empty(len(ids), np.int32)
    words = _as_words(pa.chunked_array([ids]))
    order = pc.sort_indices(ids).to_numpy() if words is None else np.argsort(words.byteswap())
    place[order] = np.arange(len(ids))
    return place


def _encoded(ids: pa.ChunkedArray, *, ordered: bool, as_seen: bool) -> tuple[pa.Array, Codes]:
    if not len(ids):
        return pa.array([], pa.string()), np.zeros(0, np.int32)
    if (starts := _run_starts(ids)) is not None:
        distinct, codes = _encoded(ids.filter(starts), ordered=ordered, as_seen=as_seen)
        return distinct, np.repeat(codes, np.diff(np.flatnonzero(starts), append=len(ids)))
    if (words := _as_words(ids)) is None:
        distinct, codes = _by_arrow(ids)
    else:
        found, codes = _by_arrow(pa.chunked_array([words])) if as_seen else _by_slots(words)
        distinct = pa.array(np.asarray(found).view("S8"), pa.binary()).cast(pa.string())
    if not ordered:
        return distinct, codes
    place = byte_order(distinct)
    order = np.empty_like(place)
    order[place] = np.arange(len(place))
    return distinct.take(order), place[codes]


def _run_starts(ids: pa.ChunkedArray) -> NDArray[np.bool_] | None:
    """Where the id changes. None unless it seldom does, as a query's rows mostly stand together."""
    sample = ids[:_SAMPLE_ROWS]
    if len(sample) < _SAMPLE_ROWS or ids.null_count or pc.mean(pc.equal(sample[1:], sample[:-1])).as_py() < 0.75:
        return None
    return np.append(True, pc.not_equal(ids[1:], ids[:-1]).to_numpy())


def _by_arrow(ids: pa.ChunkedArray) -> tuple[pa.Array, Codes]:
    # Arrow numbers all chunks from one table, so the last chunk's dictionary serves them all.
    encoded = ids.dictionary_encode()
    return encoded.chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])


def _by_slots(words: _Words) -> tuple[_Words, Codes]:
    """Words are written to the slots that their hashes name, and the slots in use are numbered.

    No step waits for the one before, as Arrow's do. Arrow gets the few words that are not in their slot.
    """
    bits = min(len(words).bit_length() + 1, _MOST_SLOT_BITS)
    slots = np.zeros(1 << bits, np.uint64)
    # More words than this would mostly repeat or replace each other.
    written = words[:: max(2 * len(words) // len(slots), 1)]
    for part in _parts(len(written)):
        slots[_slots_of(written[part], bits)] = written[part]
    is_used = slots != 0
    distinct = slots[is_used]
    numbers = np.cumsum(is_used, dtype=np.int32) - 1
    codes = np.empty(len(words), np.int32)

    def missed_in(part: slice) -> NDArray[np.int64]:
        codes[part] = numbers.take(_slots_of(words[part], bits))
        missed: NDArray[np.int64] = part.start + np.flatnonzero(distinct.take(codes[part]) != words[part])
        return missed

    if not len(missed := np.concatenate(each_of(missed_in, _parts(len(words))))):
        return distinct, codes
    further, further_codes = _by_arrow(pa.chunked_array([words[missed]]))
    codes[missed] = further_codes + len(distinct)
    return np.append(distinct, further.to_numpy()), codes


def _slots_of(words: _Words, bits: int) -> NDArray[np.int64]:
    return (words * _SPREAD >> np.uint64(64 - bits)).view(np.int64)


def _as_words(ids: pa.ChunkedArray) -> _Words | None:
    """Each id's bytes as one number, if each has from 1 to 8. A million numbers are searched faster than texts."""
    if ids.type != pa.string() or ids.null_count or len(ids) < _WORTH_PACKING:
        return None
    words = np.empty(len(ids), np.uint64)
    return words if all(each_of(lambda part: _pack(ids[part], words[part]), _parts(len(ids)))) else None


def _pack(ids: pa.ChunkedArray, words: _Words) -> bool:
    """Fill in the `words`, or return False if some id does not fit in one."""
    for chunk in filter(len, ids.chunks):
        _, ends, data = chunk.buffers()
        offsets = np.frombuffer(ends, np.int32, len(chunk) + 1, 4 * chunk.offset)
        sizes = np.diff(offsets)
        if sizes.min() < 1 or sizes.max() > 8:
            return False
        padded = np.append(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], np.zeros(8, np.uint8))
        if not padded[:-8].min():
            return False
        # The 8 bytes that begin at each byte.
        starting: _Words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
        words[: len(chunk)] = starting[offsets[:-1] - offsets[0]] & _FIRST_BYTES.take(sizes)
        words = words[len(chunk) :]
    return True


def _parts(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]
