"""A derivation as Markdown or LaTeX, to paste into lecture notes."""

from collections.abc import Iterator
from itertools import groupby

from glmengine.symbolic.shapes import Derivation, Step


def to_markdown(derivation: Derivation, title: str) -> str:
    """Mathematics stands between dollar signs, as Pandoc, Quarto, Jupyter and GitHub read it."""
    blocks = [f"# {title}"]
    for section, steps in _sections(derivation):
        blocks.append(f"## {section}")
        for number, step in steps:
            blocks += [f"**{number}. {step.rule}.** {step.explanation_latex}", f"$$\n{step.latex}\n$$"]
    rows = [f"| {name} | ${formula}$ |" for name, formula in _results(derivation)]
    blocks += ["## Results", "\n".join(["| Part | Formula |", "|---|---|", *rows])]
    return "\n\n".join([*blocks, *(note.latex for note in derivation.notes)]) + "\n"


def to_latex(derivation: Derivation, title: str) -> str:
    """A fragment for the body of a document that loads amsmath."""
    blocks = [rf"\section*{{{title}}}"]
    for section, steps in _sections(derivation):
        blocks.append(rf"\subsection*{{{section}}}")
        for number, step in steps:
            blocks.append(
                f"\\noindent\\textbf{{{number}. {step.rule}.}} {step.explanation_latex}\n\\[ {step.latex} \\]"
            )
    rows = [rf"&\text{{{name}}} && {formula}" for name, formula in _results(derivation)]
    blocks += [r"\subsection*{Results}", "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"]
    return "\n\n".join([*blocks, *(rf"\medskip\noindent {note.latex}" for note in derivation.notes)]) + "\n"


def _sections(derivation: Derivation) -> Iterator[tuple[str, Iterator[tuple[int, Step]]]]:
    return groupby(enumerate(derivation.steps, 1), lambda numbered: numbered[1].section)


def _results(derivation: Derivation) -> list[tuple[str, str]]:
    results = [
        ("Natural parameter", r"\theta", derivation.theta),
        ("Cumulant function", r"b(\theta)", derivation.b),
        ("Dispersion", "a", derivation.a),
        ("Remainder", "c", derivation.c),
        ("Mean", r"\operatorname{E}(y)", derivation.mean),
        ("Variance", r"\operatorname{Var}(y)", derivation.variance),
        ("Variance function", r"V(\mu)", derivation.variance_function),
        ("Canonical link", r"g(\mu)", derivation.canonical_link),
        ("Inverse of the link", r"g^{-1}(\eta)", derivation.inverse),
    ]
    return [(name, f"{left} = {right.latex}") for name, left, right in results if right]
