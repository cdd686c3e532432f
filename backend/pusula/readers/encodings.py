"""Which Windows code page a text that is not UTF-8 is in."""

import re

from pusula.errors import InputError
from pusula.readers.problems import quoted

# charset-normalizer cannot tell the Latin code pages apart on names and ids, so words are checked against
# alphabets. A word makes sense if one language has all its accented letters.
_TURKISH = "çğıİöşüâîû"
_WESTERN = ("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíñóúü", "áâãàçéêíóôõúü", "àèéìíòóùúïç", "åäöé", "æøåé")
# Where several make as much sense, the first is taken.
_LATIN = {
    "cp1254": (_TURKISH, *_WESTERN),
    "cp1252": (*_WESTERN, "áðéíóúýþæö", "äöõüšž"),
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "áéíóöőúüű", "ăâîşţ", "čćđšž", "äöüß"),
}
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950"]
_PUNCTUATION = re.compile("[\xa0‘’“”„«»–—…·•°®™©×€´]|^[¿¡]")
_WORD = re.compile(rb"(?<![A-Za-z\x80-\xff])[A-Za-z]*[\x80-\xff][A-Za-z\x80-\xff]*")
_MOST_WORDS = 2000
_MOSTLY = 0.75
# charset-normalizer's measure of how much a text reads like a language.
_COHERENT = 0.3
_ADVICE = "for example --encoding cp1252 (Western European) or --encoding cp1254 (Turkish)."


class CodePage:
    """Decodes a file's blocks, each as UTF-8 if it can be and otherwise by the code page that makes sense of it."""

    def __init__(self, name: str, notes: list[str]) -> None:
        self._name, self._notes = name, notes
        self._encoding: str | None = None
        self._words: dict[bytes, None] = {}
        self._note = ""

    def as_utf8(self, block: bytes, first_line: int) -> bytes:
        if block.isascii():
            return block
        try:
            block.decode()
        except UnicodeDecodeError as error:
            place = f"{self._name}, line {first_line + block.count(10, 0, error.start)}"
            return self._decode(block, place).encode()
        if self._encoding not in (None, "utf-8"):
            return self._decode(block, f"{self._name}, from line {first_line}").encode()
        self._encoding = "utf-8"
        return block

    def _decode(self, block: bytes, place: str) -> str:
        lines = [line for line in block.split(b"\n") if not line.isascii()]
        # A stray pair of bytes can be UTF-8 by chance, but a line with several is not.
        if self._encoding == "utf-8" or sum(map(_is_utf8, lines)) * 20 > len(lines):
            raise InputError(f"{place}: the file mixes UTF-8 with another encoding. Save all of it as UTF-8.")
        earlier = b" ".join(self._words)
        found = dict.fromkeys(_WORD.findall(b"\n".join(lines)))
        fresh = [word for word in found if word not in self._words][:_MOST_WORDS]
        self._words |= dict.fromkeys(fresh)
        encoding = _latin(list(self._words)) or _other_script(list(self._words))
        try:
            if encoding and earlier.decode(encoding) == earlier.decode(self._encoding or encoding):
                text = block.decode(encoding)
                self._adopt(encoding)
                return text
        except UnicodeDecodeError:
            pass
        raise InputError(f"{place}: not UTF-8 text, and its code page is not clear. Name it, {_ADVICE}")

    def _adopt(self, encoding: str) -> None:
        if self._note:
            self._notes.remove(self._note)
        telling = max(self._words, key=lambda word: len({word.decode(page, "replace") for page in _LATIN}))
        self._encoding = encoding
        self._note = (
            f"{self._name} is not UTF-8 and was read as {encoding}, which gives "
            f"{quoted(telling.decode(encoding, 'replace'))}. If that is wrong, pass --encoding."
        )
        self._notes.append(self._note)


def _latin(words: list[bytes]) -> str | None:
    sensible = {
        page: sum(_makes_sense(word.decode(page, "replace"), alphabets) for word in words)
        for page, alphabets in _LATIN.items()
    }
    best = max(sensible, key=lambda page: sensible[page])
    return best if sensible[best] >= _MOSTLY * len(words) else None


def _makes_sense(word: str, alphabets: tuple[str, ...]) -> bool:
    for part in _PUNCTUATION.split(word):
        accented = [letter if letter == "İ" else letter.lower() for letter in part if not letter.isascii()]
        is_sign = part in "£¥¢§µ²³½¼¾ºª±"
        # Other scripts, read as Latin, give words with no plain letter. Turkish has a few short ones.
        fitting = alphabets if len(part) < 3 or len(accented) < len(part) else {_TURKISH}.intersection(alphabets)
        if not (is_sign or any(set(accented) <= set(alphabet) for alphabet in fitting)):
            return False
    return True


def _other_script(words: list[bytes]) -> str | None:
    from charset_normalizer import from_bytes

    best = from_bytes(b" ".join(words), cp_isolation=_OTHER_SCRIPTS).best()
    return best.encoding if best and best.coherence >= _COHERENT else None


def _is_utf8(line: bytes) -> bool:
    return "\ufffd" not in line.decode(errors="replace")
