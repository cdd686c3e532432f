"""Amounts as a spreadsheet or a shop writes them: $1,200.50, 1.200,50 €, USD 10 and ($5.00)."""

import pyarrow as pa
import pyarrow.compute as pc

# Any three capitals would also match a product's code.
_CODES = (
    "USD|EUR|GBP|TRY|JPY|CNY|RMB|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|BGN|RUB|UAH|BRL|MXN|ARS|CLP|COP|ZAR|"
    "NGN|EGP|AED|SAR|ILS|KRW|HKD|TWD|SGD|MYR|THB|IDR|PHP|VND|PKR"
)
_SIGN = rf"[A-Z]{{0,3}}\p{{Sc}}|{_CODES}|TL|(?:kr|Kr|Fr|Rs|Rp|руб)\.?|zł|Kč|Ft|lei|円|元"
_GAP = r"[\s\p{Zs}]*"
_AMOUNT = (
    rf"^(?P<minus>[-−(]?)\+?{_GAP}(?P<before>{_SIGN})?{_GAP}(?P<inner>[-−(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’\p{{Zs}}]*\d)?|-)\)?{_GAP}(?P<after>{_SIGN})?\)?$"
)
_NOT_OF_A_NUMBER = "[^-+.,eE0-9]"


def split_amounts(text: pa.Array) -> tuple[pa.Array, list[str]]:
    """The cells without their currency, and the currencies. A cell that is no amount stays as it is."""
    if not pc.match_substring_regex(text, _NOT_OF_A_NUMBER).true_count:
        return text, []
    minus, before, inner, digits, after = pc.extract_regex(text, _AMOUNT).flatten()
    currency = pc.binary_join_element_wise(before, after, "")
    is_amount = pc.not_equal(currency, "").fill_null(False)
    is_negative = pc.not_equal(pc.binary_join_element_wise(minus, inner, ""), "")
    # The accounting format writes a dash for zero.
    number = pc.if_else(pc.equal(digits, "-"), "0", digits)
    signed = pc.binary_join_element_wise(pc.if_else(is_negative, "-", ""), number, "")
    return pc.if_else(is_amount, signed, text), pc.unique(currency.filter(is_amount)).to_pylist()
