"""Numbers and counts as the report shows them."""

import math

UNKNOWN = "–"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def ratio(value: float | None) -> str:
    if value is None or math.isnan(value):
        return UNKNOWN
    if math.isinf(value):
        return "∞"
    if value >= 1e6:
        return f"{value:.1e}"
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def percent(load: float | None) -> str:
    if load is None:
        return UNKNOWN
    if load >= 1e4:
        return "∞" if math.isinf(load) else "over 1,000,000%"
    # Rounding up keeps a failure from reading as 100%.
    return f"{math.ceil(load * 100):,}%"


def error(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.4g}"
