"""Figures as Markdown tables and as a chart."""

from statistics import median

COLUMNS = ("Outlast", "pi", "Codex", "Agents SDK", "LangGraph", "Pydantic AI + DBOS", "Floor")
LABELS = {
    "read_first_20_ms": "Read step, first 20 (ms)",
    "read_near_200_ms": "Read step, near 200 (ms)",
    "shell_ms": "Shell step, no sandbox (ms)",
    "sandboxed_shell_ms": "Shell step, sandboxed (ms)",
    "sandboxed_50000_files_ms": "Shell step, sandboxed, 50,000 files (ms)",
    "launch_warm_ms": "Launch to first request, host running (ms)",
    "launch_cold_ms": "Launch to first request, cold (ms)",
    "first_use_launch_ms": "Launch, first use of a folder (ms)",
    "first_use_read_ms": "Read step, first use of a folder (ms)",
    "relaunch_ms": "Kill to next request (ms)",
    "fifty_sessions_steps_per_s": "50 sessions (read steps/s)",
    "memory_mb": "Memory, one session (MB)",
    "memory_100_sessions_mb": "Memory, 100 sessions (MB)",
    "mail_ms": "Mail to the recipient's request (ms)",
    "first_request_kb": "First request (KB)",
    "slow_disk_read_ms": "Read step, fsync +5 ms (ms)",
    "slow_disk_shell_ms": "Shell step, fsync +5 ms (ms)",
    "fsyncs_per_read_step": "fsyncs per read step",
    "fsyncs_per_shell_step": "fsyncs per shell step",
    "killed_mid_command": "Killed mid-command",
}
# Outlast's figure, the figure and contender to divide it by, and the ratio to stay within.
TARGETS = (
    ("read_first_20_ms", "read_first_20_ms", "pi", 1 / 2),
    ("read_near_200_ms", "read_near_200_ms", "pi", 1 / 3),
    ("shell_ms", "shell_ms", "best peer", 1 / 2),
    ("sandboxed_shell_ms", "sandboxed_shell_ms", "Codex", 1 / 5),
    ("sandboxed_50000_files_ms", "sandboxed_shell_ms", "Codex", 2 / 5),
    ("launch_warm_ms", "launch_warm_ms", "Codex", 1 / 2),
    ("launch_cold_ms", "launch_cold_ms", "pi", 1 / 2),
    ("relaunch_ms", "relaunch_ms", "Codex", 1),
    ("fifty_sessions_steps_per_s", "fifty_sessions_steps_per_s", "best peer", 5),
    ("memory_mb", "memory_mb", "Codex", 1 / 2),
    ("memory_100_sessions_mb", "memory_mb", "Codex", 1),
    ("mail_ms", "read_first_20_ms", "Outlast", 3),
)
CHARTED = ("read_first_20_ms", "read_near_200_ms", "shell_ms", "sandboxed_shell_ms")
CHARTED += ("launch_cold_ms", "memory_mb")


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def _table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _by_column(values):
    return {name.removesuffix(", no sandbox"): each for name, each in values.items()}


def _cell(values):
    if not values or isinstance(values[0], str):
        return "".join(values)
    middle = median(values)
    spread = (max(values) - min(values)) / 2 / (middle or 1)
    return number(middle) + (f" ±{spread:.0%}" if spread >= 0.005 else "")


def comparison(figures):
    """Medians, each with half the range of its rounds."""
    rows = [
        [label, *(_cell(_by_column(figures[name]).get(column, ())) for column in COLUMNS)]
        for name, label in LABELS.items()
        if name in figures
    ]
    return _table(["", *COLUMNS], rows)


def targets(figures):
    rows = []
    for name, other, against, limit in TARGETS:
        if name not in figures or other not in figures:
            continue
        is_rate = name.endswith("_per_s")
        theirs = {who: median(values) for who, values in _by_column(figures[other]).items()}
        if against == "best peer":
            peers = theirs.keys() - {"Outlast", "Floor"}
            against = (max if is_rate else min)(peers, key=theirs.get)
        ratio = median(_by_column(figures[name])["Outlast"]) / theirs[against]
        is_met = ratio >= limit if is_rate else ratio <= limit
        rows.append(
            [
                LABELS[name].rpartition(" (")[0],
                "a read step" if against == "Outlast" else against,
                f"{ratio:.2f}",
                f"{'≥' if is_rate else '≤'} {limit:.2f}",
                "met" if is_met else "**missed**",
            ]
        )
    return _table(["", "Against", "Ratio", "Target", ""], rows)


def listing(title, figures):
    return _table([title, ""], [[f"`{name}`", number(value)] for name, value in figures.items()])


def chart(figures, width=400, row=19, bars=190):
    """Small bar charts, two abreast. Shorter is better in each."""
    shapes, height = [], 7 * row + 30
    for index, name in enumerate(CHARTED):
        values = {who: median(each) for who, each in _by_column(figures[name]).items()}
        values.pop("Floor", None)
        left, top = index % 2 * width + 16, index // 2 * height + 28
        shapes.append(f'<text x="{left}" y="{top}" font-weight="600">{LABELS[name]}</text>')
        for place, (who, value) in enumerate(sorted(values.items(), key=lambda each: each[1]), 1):
            y, length = top + place * row + 3, max(bars * value / max(values.values()), 1)
            colour = "#0f766e" if who == "Outlast" else "#b6bcc6"
            shapes += [
                f'<text x="{left}" y="{y}">{who}</text>',
                f'<rect x="{left + 135}" y="{y - 11}" width="{length:.0f}" height="13" '
                f'fill="{colour}"/>',
                f'<text x="{left + 140 + length:.0f}" y="{y}">{number(value)}</text>',
            ]
    size = f'width="{2 * width}" height="{len(CHARTED) // 2 * height}"'
    style = 'font-family="sans-serif" font-size="13" fill="#1f2937"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}><rect {size} fill="#fff"/>'
    return "\n".join([head, *shapes, "</svg>\n"])
