"""Rows as a Markdown table, in the form of docs/benchmarks.md."""

from collections.abc import Sequence

from harness import Row, Samples

HEADINGS = ["Measure", "esq", "Peer", "Ratio"]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value: float, unit: str) -> str:
    return f"{number(value * 1000)} ms" if unit == "s" and value < 1 else f"{number(value)} {unit}"


def summary(samples: Samples, unit: str) -> str:
    text = amount(samples.median, unit) if samples.values else "no result"
    runs = samples.lost + len(samples.values)
    return f"{text} ({samples.lost} of {runs} runs lost)" if samples.lost else text


def advantage(row: Row) -> float | None:
    """How many times better esq did than the peer."""
    if not (row.peer and row.peer.values and row.esq.values):
        return None
    if min(row.esq.median, row.peer.median) <= 0:
        return None
    ratio = row.esq.median / row.peer.median
    return ratio if row.unit.endswith("/s") else 1 / ratio


def verdict(row: Row) -> tuple[str, str]:
    """The target in words, and whether it was met."""
    ratio = advantage(row)
    if row.times_better is not None:
        target, met = f"{row.times_better:g}× better", ratio and ratio >= row.times_better
    elif row.times_worse is not None:
        target, met = f"within {row.times_worse:g}×", ratio and 1 / ratio <= row.times_worse
    elif row.under is not None:
        target = f"under {amount(row.under, row.unit)}"
        met = row.esq.median < row.under if row.esq.values else None
    else:
        return "", ""
    return target, "unknown" if met is None else "met" if met else "missed"


def in_words(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{number(ratio)}× better" if ratio >= 1 else f"{number(1 / ratio)}× worse"


def cells(row: Row) -> list[str]:
    peer = f"{row.peer_name}: {summary(row.peer, row.unit)}" if row.peer else ""
    return [row.measure, summary(row.esq, row.unit), peer, in_words(advantage(row))]


def markdown(rows: Sequence[Row]) -> str:
    return layout([HEADINGS, *map(cells, rows)])


def layout(table: Sequence[Sequence[str]]) -> str:
    lines = [[cell.replace("|", "\\|") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def shortfalls(rows: Sequence[Row]) -> list[str]:
    """A line for each target that was not met. The manual's tables leave targets out."""
    verdicts = ((row, *verdict(row)) for row in rows)
    return [
        f"- {row.measure}: {target} ({result})"
        for row, target, result in verdicts
        if result not in ("", "met")
    ]
