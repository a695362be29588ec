"""The results as one Markdown table, in a marked section of the page on speed."""

import inspect
import re
from pathlib import Path
from statistics import geometric_mean

from msgspec import Struct

from benchmarks.chart import chart
from benchmarks.contest import REPEATS, TOLERANCE, Outcome
from benchmarks.rows import Row
from benchmarks.suites import SUITES
from benchmarks.workloads import LARGE

START, END = "<!-- benchmark:start -->", "<!-- benchmark:end -->"
HEADINGS = {
    "fits": "Fit in the library",
    "upload": "Upload and fit over HTTP",
    "serving": "Serving",
    "memory": "Memory",
    "scaling": "Ten times the rows",
    "analyses": "Analyses",
    "lasso": "Cross-validated lasso",
    "wide": "Other kinds of work",
}


class Results(Struct):
    hardware: str
    versions: str
    suites: dict[str, dict[str, Row]] = {}
    """Rows by suite and label."""

    def sections(self) -> dict[str, list[Row]]:
        sections = {name: list(self.suites[name].values()) for name in SUITES if self.suites.get(name)}
        large = [row for row in sections.get("fits", []) if row.label.startswith(LARGE) and row.ratio]
        if len(large) > 1:
            ours, peer = _mean([row.ours for row in large]), _mean([row.best for row in large if row.best])
            label = f"geometric mean of {len(large)} large fits"
            sections["fits"].append(Row(label, ours, {"the fastest peer": peer}, 8))
        return sections


def write(results: Results, docs: Path) -> None:
    page, sections = docs / "speed.md", results.sections()
    docs.mkdir(parents=True, exist_ok=True)
    text = page.read_text() if page.exists() else "# Speed\n"
    if START not in text:
        text += f"\n{START}\n{END}\n"
    page.write_text(f"{text.partition(START)[0]}{START}\n{_section(results)}\n{END}{text.partition(END)[2]}")
    (docs / "speed.svg").write_text(chart({HEADINGS[name]: rows for name, rows in sections.items()}))


def line(row: Row) -> str:
    ranked = sorted(row.others.items(), key=lambda item: (item[1].figure is None, item[1].figure))
    others = "; ".join(f"{name} {_outcome(outcome, row.unit)}" for name, outcome in ranked)
    sense = "the cost" if row.at_most else "as fast"
    bound = "" if not row.is_bound else "under " if row.ours.capped and not row.at_most else "over "
    ratio = "" if row.ratio is None else f"{bound}{_digits(row.ratio)}× {sense}"
    target = "" if row.target is None else f"{'≤' if row.at_most else '≥'} {row.target:g}×"
    return f"| {row.label} | {_outcome(row.ours, row.unit)} | {others} | {ratio} | {target} | {row.verdict} |"


def _section(results: Results) -> str:
    lines = ["![Each lead over the fastest peer, beside its target](speed.svg)", ""]
    lines += ["| What | glmengine | Against | Ratio | Target | Result |", "|---|--:|---|--:|--:|---|"]
    for name, rows in results.sections().items():
        lines += [f"| **{HEADINGS[name]}** | | | | | |", *map(line, rows)]
    lines += [
        "",
        f"Measured by `python -m benchmarks` on {results.hardware}, with {results.versions}.",
        "",
        f"Each figure is the best of up to {REPEATS} measurements, and a ratio is against the fastest peer. A run "
        'marked "over" was stopped then, and gave no answer to compare. Unless a row says otherwise, every answer that '
        f"a peer gave is within {TOLERANCE:.1%} of a standard error of ours, or of the value where it has none.",
        "",
    ]
    for name in results.sections():
        lines.append(f"- **{HEADINGS[name]}.** {' '.join((inspect.getdoc(SUITES[name]) or '').split())}")
    return "\n".join(lines)


def _mean(outcomes: list[Outcome]) -> Outcome:
    return Outcome(geometric_mean(o.figure or 0 for o in outcomes), capped=any(o.capped for o in outcomes))


def _outcome(outcome: Outcome, unit: str) -> str:
    if outcome.figure is None:
        reason = re.sub(r"[|<>\s]+", " ", outcome.skipped or "")  # It may quote an error, and must stay in its cell.
        return f"(skipped: {reason[:200]})"
    if outcome.capped:
        return f"over {outcome.figure:.3g} s"
    if unit == "bytes":
        figure = f"{outcome.figure / 1e6:,.0f} MB"
    elif unit == "requests":
        figure = f"{1 / outcome.figure:,.0f}/s"
    else:
        figure = f"{_digits(outcome.figure)} s" if outcome.figure >= 1 else f"{_digits(outcome.figure * 1000)} ms"
    return f"{figure} (answer differs by {outcome.gap:.2g})" if outcome.differs else figure


def _digits(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
