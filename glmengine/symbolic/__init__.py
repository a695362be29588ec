"""Derivations of canonical links, in checked steps. SymPy is imported only by the worker process."""

from glmengine.symbolic.deriver import Deriver
from glmengine.symbolic.documents import to_latex, to_markdown
from glmengine.symbolic.shapes import Density, Derivation, Domain, Expression, Source, VarianceLaw
from glmengine.symbolic.verdict import LinkVerdict, judge_link

__all__ = [
    "Density",
    "Derivation",
    "Deriver",
    "Domain",
    "Expression",
    "LinkVerdict",
    "Source",
    "VarianceLaw",
    "judge_link",
    "to_latex",
    "to_markdown",
]
