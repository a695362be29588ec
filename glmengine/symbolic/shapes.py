"""What a derivation starts from, and what it gives."""

from typing import Literal

from msgspec import Struct, field

from glmengine.errors import ErrorCode


class Domain(Struct, frozen=True):
    """The values that a name can take. None is an infinite bound; a support's may be an expression in the constants."""

    kind: Literal["integer", "real"] = "real"
    lower: float | str | None = None
    upper: float | str | None = None


class Density(Struct, frozen=True, tag=True):
    """A density or mass function in `y`, with one unknown parameter."""

    density: str
    parameter: str
    parameter_range: Domain
    support: Domain
    constants: dict[str, Domain] = field(default_factory=dict)
    dispersion: str | None = None
    """The constant that a(phi) is made from. It is positive unless `constants` says otherwise."""


class VarianceLaw(Struct, frozen=True, tag=True):
    """A family known only by its variance, `phi` times a function of `mu`."""

    variance_function: str
    mean_range: Domain
    constants: dict[str, Domain] = field(default_factory=dict)


Source = Density | VarianceLaw


class Expression(Struct, frozen=True):
    text: str
    latex: str


class Step(Struct, frozen=True):
    section: str
    rule: str
    explanation: str
    explanation_latex: str
    """The explanation, with its mathematics between dollar signs."""
    text: str
    latex: str
    verified: bool


class TextbookForm(Struct, frozen=True):
    """The parts of h(y) exp(eta T(y) - A), in the density's own parameter."""

    h: Expression
    eta: Expression
    t: Expression
    a: Expression


class Curve(Struct, frozen=True):
    """The natural parameter at a few rising means, to hold a link against."""

    means: list[float]
    thetas: list[float]
    constants: dict[str, float]
    trials: float | None
    """For a count with an upper bound, that bound: links then act on the proportion."""


class Derivation(Struct, frozen=True, tag=True):
    """`canonical_link` and `variance_function` are None where they have no closed form, `c` where no density has."""

    starts_from: Literal["density", "variance_function"]
    theta: Expression
    b: Expression
    a: Expression
    c: Expression | None
    mean: Expression
    variance: Expression
    variance_function: Expression | None
    canonical_link: Expression | None
    inverse: Expression
    textbook_form: TextbookForm | None
    steps: list[Step]
    notes: list[Expression]
    """Sentences, as plain text and with their mathematics between dollar signs."""
    curves: list[Curve]
    """At two settings of the constants, since a link may be canonical at one by chance."""


class Refusal(Struct, frozen=True, tag=True):
    """A GlmError on its way out of the worker, and in the cache."""

    code: ErrorCode
    detail: str
    field: str | None
