"""Each lead over the fastest peer as a bar on a log scale, with a tick at its target."""

import math
from html import escape

from benchmarks.rows import Row

WIDTH, LEFT, RIGHT, LINE = 860, 290, 790, 20
STYLE = (
    "text{font:12px sans-serif;fill:#222}.heading{font-weight:bold}.end{text-anchor:end}.middle{text-anchor:middle}"
    ".grid{stroke:#ddd}.target{stroke:#222;stroke-width:2}.met{fill:#5b9bd5}.short{fill:#ed9b40}"
)


def chart(sections: dict[str, list[Row]]) -> str:
    leads = {
        heading: [(row, row.ratio, row.target) for row in rows if row.ratio and row.target and not row.at_most]
        for heading, rows in sections.items()
    }
    values = [value for rows in leads.values() for _, *pair in rows for value in pair]
    low, high = min([1, *values]) / 1.2, max([10, *values])

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(value / low) / math.log(high / low), 1)

    marks, y = [], 40
    for heading, rows in leads.items():
        if rows:
            y += LINE + 8
            marks.append(f'<text class="heading end" x="{LEFT - 8}" y="{y}">{escape(heading)}</text>')
        for row, ratio, target in rows:
            y += LINE
            start, end = sorted((x(1), x(ratio)))
            kind, bound = "met" if row.verdict == "met" else "short", "over " if row.best and row.best.capped else ""
            marks += [
                f'<text class="end" x="{LEFT - 8}" y="{y}">{escape(row.label)}</text>',
                f'<rect class="{kind}" x="{start}" y="{y - 11}" width="{end - start:.1f}" height="14"/>',
                f'<path class="target" d="M{x(target)} {y - 13}v18"/>',
                f'<text x="{max(end, x(target)) + 6:.1f}" y="{y}">{bound}{ratio:.1f}×</text>',
            ]
    ticks = [step * 10**power for power in range(-2, 4) for step in (1, 2, 5) if low <= step * 10**power <= high]
    grid = [
        f'<path class="grid" d="M{x(tick)} 54V{y + 10}"/><text class="middle" x="{x(tick)}" y="48">{tick:g}×</text>'
        for tick in ticks
    ]
    title = "How many times as fast as the fastest peer. A black tick is the target; an orange bar falls short of it."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 24}" width="{WIDTH}" role="img">',
            f'<title>{title}</title><style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
            f'<text class="heading middle" x="{WIDTH // 2}" y="22">{title}</text>',
            *grid,
            *marks,
            "</svg>\n",
        ]
    )
