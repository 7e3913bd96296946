"""Tables and the chart."""

import math
from collections.abc import Sequence
from html import escape
from statistics import median

from arms import NAMES
from work import Samples

COLOURS = {"treeguard": "#1a7f37", "native": "#6fdd8b", "bindfs": "#8c959f", "fuse-overlayfs": "#c6cdd5"}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def ratios(times: Sequence[float], plain: Sequence[float]) -> list[float]:
    """Each round is compared with the plain disk's time in that same round."""
    return [time / base for time, base in zip(times, plain)]


def spread(values: Sequence[float]) -> str:
    digits = 2 if median(values) < 3 else 1
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def work_header(rounds: int) -> None:
    header(f"Ratios to the plain disk: the median of {rounds}, and their range", "work", *NAMES, "to the floor")


def work_row(name: str, samples: Samples, target: float | None) -> None:
    found = {arm: ratios(times, samples["plain"]) for arm, times in samples.items()}
    cells = [spread(found[arm]) if arm in found else "" for arm in NAMES[1:]]
    verdict = ""
    if target and "floor" in samples:
        worst = max(median(ratios(samples[arm], samples["floor"])) for arm in ("treeguard", "here") if arm in samples)
        verdict = f"{worst:.2f}, for {target}: {'met' if worst <= target else 'missed'}"
    row(name, f"{median(samples['plain']) * 1000:.0f} ms", *cells, verdict)


def chart(results: dict[str, Samples]) -> str:
    """Bars on a logarithmic scale, from the plain disk's time onwards."""
    left, top, step, bar, per_doubling = 190, 58, 52, 11, 95
    height = top + step * len(results) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" font-family="sans-serif"',
        'font-size="12" fill="#24292f"><rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18" font-weight="bold">Time as a multiple of the plain disk\'s (log scale)</text>',
    ]
    for index, (name, colour) in enumerate(COLOURS.items()):
        x, label = left + 140 * index, "treeguard --native" if name == "native" else name
        parts.append(f'<rect x="{x}" y="30" width="10" height="10" fill="{colour}"/>')
        parts.append(f'<text x="{x + 14}" y="39">{label}</text>')
    for index, (title, samples) in enumerate(results.items()):
        y = top + step * index
        parts.append(f'<text x="{left - 8}" y="{y + 2 * bar + 4}" text-anchor="end">{escape(title)}</text>')
        for place, (name, colour) in enumerate(COLOURS.items()):
            ratio = median(ratios(samples[name], samples["plain"]))
            width, at = min(2 + per_doubling * max(0.0, math.log2(ratio)), 520), y + bar * place
            parts.append(f'<rect x="{left}" y="{at}" width="{width:.0f}" height="{bar - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 4:.0f}" y="{at + 9}" font-size="10">{ratio:.1f}×</text>')
    return "\n".join([*parts, "</svg>\n"])
