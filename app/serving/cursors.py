"""A list's cursor holds the items shown so far, so any replica and any later model can avoid them."""

from array import array
from binascii import Error, a2b_base64, b2a_base64, crc32

from app.errors import InvalidInputError

MOST_PAGED = 10_000
LONGEST_CURSOR = (MOST_PAGED + 2) * 16 // 3
_TO_URL, _FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")


def cursor_after(shown: list[int]) -> str | None:
    if len(shown) >= MOST_PAGED:
        return None
    numbers = array("I", shown)
    numbers.append(crc32(numbers))
    return b2a_base64(numbers).translate(_TO_URL, b"=\n").decode()


def shown_before(cursor: str) -> list[int]:
    try:
        numbers = array("I", a2b_base64(cursor.encode().translate(_FROM_URL) + b"=="))
    except Error, ValueError:
        numbers = array("I")
    if len(numbers) < 2 or numbers.pop() != crc32(numbers):
        raise InvalidInputError(
            "This is not a cursor of a list. Pass `next_cursor` as it came.", field="cursor"
        )
    return numbers.tolist()
