"""The rows of the check's one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass
class Row:
    work: str
    # Seconds, for the rows that are races.
    ours: float | None = None
    peer: float | None = None
    # The least speed-up over the peer that counts as met.
    target: float | None = None
    failed: bool = False
    note: str = ""

    def speed_up(self) -> float | None:
        return self.peer / self.ours if self.ours and self.peer else None

    def verdict(self) -> str:
        speed_up = self.speed_up()
        if self.failed:
            return "FAILED"
        if speed_up is None or self.target is None:
            return "ok"
        return "met" if speed_up >= self.target else "missed"


def fastest(times: Mapping[str, float | str]) -> tuple[float | None, str]:
    """The best contender's time, and a note that names it and any that gave no time."""
    ran = {name: time for name, time in times.items() if not isinstance(time, str)}
    best = min(ran, key=ran.__getitem__, default="")
    lost = [f"no {name}: {why[:120]}" for name, why in times.items() if isinstance(why, str)]
    return ran.get(best), "; ".join(filter(None, [best, *lost]))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


def render(rows: Sequence[Row]) -> str:
    lines = [["Work", "scalelab", "PyTorch", "Speed-up", "Target", "Result", "Notes"]]
    for row in rows:
        speed_up = f"{row.speed_up():.2f}x" if row.speed_up() else ""
        target = f"{row.target:g}x" if row.target else ""
        times = [duration(row.ours), duration(row.peer)]
        lines.append([row.work, *times, speed_up, target, row.verdict(), row.note])
    # Notes are left ragged, as one long error would widen every line.
    widths = [max(len(line[column]) for line in lines) for column in range(6)] + [0]
    lines.insert(1, ["-" * max(width, 3) for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
