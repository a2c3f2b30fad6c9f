"""Calendar dates in their many spellings."""

import re
from datetime import date

from app.files.names import plain

# The starts of the months' names in English, German, French, Spanish, Italian, Portuguese and Dutch.
MONTHS = (
    "jan|ene|gen",
    "feb|fev",
    "mar|mrz|mrt|maa|mae",
    "apr|avr|abr",
    "may|mai|mag|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aou|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|dic",
)
FILLERS = re.compile(
    r"st|nd|rd|th|t|at|of|de|um|uhr|a|er|年|月|日|(mon|tue|wed|thu|fri|sat|sun)\w*|\w+tag|mittwoch"
)


def readings(text: str) -> tuple[date | None, date | None]:
    """The date if the day comes before the month, and if it comes after. Most spellings give one for both."""
    parts = [
        part for part in re.findall(r"[0-9]+|[^\W\d_]+", text[:80]) if not FILLERS.fullmatch(plain(part))
    ]
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    words = [plain(part) for part in parts if part not in numbers]
    if not words and len(numbers) == 1 and len(digits := numbers[0]) == 8:
        numbers = [digits[:4], digits[4:6], digits[6:]]
    if len(words) == 1 and len(numbers) == 2:
        month = next((n for n, starts in enumerate(MONTHS, 1) if re.match(starts, words[0])), 0)
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return (_date(year, str(month), day),) * 2
    if words or len(numbers) != 3:
        return None, None
    first, second, third = numbers
    if len(first) == 4:
        return (_date(first, second, third),) * 2
    return _date(third, second, first), _date(third, first, second)


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None
