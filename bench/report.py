"""Turns samples into a table of medians, with Ashlar's standing against the best peer."""

import statistics
from pathlib import Path

Samples = dict[str, dict[str, list[float]]]  # row -> adapter -> one value per run
Medians = dict[str, dict[str, float]]

SUBJECT = "ashlar"
NOT_PEERS = (SUBJECT, "local", "floor")


def medians(samples: Samples) -> Medians:
    return {row: {n: statistics.median(v) for n, v in by.items()} for row, by in samples.items()}


def ratios(samples: Samples) -> dict[str, float]:
    """For each row of times, the best peer's median over Ashlar's: above 1, Ashlar is faster."""
    result = {}
    for row, by in medians(samples).items():
        peers = [value for name, value in by.items() if name not in NOT_PEERS]
        if peers and by.get(SUBJECT) and not row.endswith("copies"):
            result[row] = min(peers) / by[SUBJECT]
    return result


def table(samples: Samples, names: list[str]) -> str:
    def cell(values: list[float]) -> str:
        if not values:
            return "-"
        return f"{statistics.median(values):.3g} ({min(values):.3g}-{max(values):.3g})"

    rows = [["median (min-max)", *(Path(n).name for n in names)]]
    rows += [[row, *(cell(by.get(n, [])) for n in names)] for row, by in samples.items()]
    if ratio := ratios(samples):
        rows[0].append(f"best peer / {SUBJECT}")
        for row in rows[1:]:
            row.append(f"{ratio[row[0]]:.2f}" if row[0] in ratio else "-")
    rows.insert(1, ["---"] * len(rows[0]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
