"""Figures and tables as people read them."""

import math
from collections.abc import Iterable, Sequence


def _scaled(value: float, base: float, prefixes: Sequence[str]) -> tuple[str, str]:
    index = 0
    while abs(value) >= 999.5 and index < len(prefixes) - 1:
        value /= base
        index += 1
    return (f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"), prefixes[index]


def seconds_text(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "n/a"
    return " ".join(_scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"])) if seconds else "0 s"


def bytes_text(size: float) -> str:
    if abs(size) < 1000:
        return f"{size:.0f} B"
    return " ".join(_scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]))


def rate_text(rate: float, unit: str) -> str:
    number, prefix = _scaled(rate, 1000, ["", "k", "M", "G", "T"])
    return f"{number} {prefix}B/s" if unit == "byte" else f"{number}{prefix} {unit}s/s"


def ratio_text(ratio: float) -> str:
    """Three decimals, and more where that would leave fewer than three digits."""
    decimals = 2 - math.floor(math.log10(ratio)) if 0 < ratio < 0.1 else 3
    return f"{ratio:,.0f}" if ratio >= 1000 else f"{ratio:.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def one_line(text: str) -> str:
    """Text with newlines and terminal controls spelled out, so that it cannot break a table."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def indented(text: str) -> str:
    """As `one_line`, for a message that ends with some lines of a script's output."""
    return "\n    ".join(map(one_line, text.split("\n")))


def error_text(error: BaseException) -> str:
    if getattr(error, "explains_itself", False):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """A plain table: `text_columns` on the left, then right-aligned figures."""
    from tabulate import tabulate

    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    alignment = ["left" if index < text_columns else "right" for index in range(len(headers))]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignment if cells else None)
