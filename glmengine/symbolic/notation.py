"""Trees as plain text and as LaTeX that KaTeX and pdflatex (with amsmath) both accept."""

import re
import unicodedata

from glmengine.formula.syntax import Call, Chain, Name, Node, Number, Unary, parse, spell
from glmengine.numerics import number_text
from glmengine.symbolic.shapes import Expression
from glmengine.symbolic.trees import argument_of, is_product, is_sum, size

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_FUNCTIONS = {
    "exp": r"\exp", "log": r"\log", "tan": r"\tan", "atan": r"\arctan", "gamma": r"\Gamma",
    "Var": r"\operatorname{Var}", "E": r"\operatorname{E}", "g_inverse": "g^{-1}",
    "pnorm": r"\Phi", "qnorm": r"\Phi^{-1}", "F_inverse": "F^{-1}",
}  # fmt: skip
_PRIME = "ʹ"  # A letter to the parser, so that b'(theta) reads as a call.
_LONGEST_SUPERSCRIPT = 4


def expression(node: Node) -> Expression:
    return Expression(spell(node), latex(node))


def equation(text: str) -> Expression:
    """One of our own formulas, or several joined by " = "."""
    return Expression(text, " = ".join(latex(parse(side.replace("'", _PRIME))) for side in text.split(" = ")))


def prose(text: str) -> Expression:
    """A sentence of ours whose formulas, in plain infix, stand between dollar signs."""
    return Expression(text.replace("$", ""), re.sub(r"\$(.+?)\$", lambda m: f"${equation(m[1]).latex}$", text))


def latex(node: Node) -> str:
    match node:
        case Number(value):
            return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", number_text(value))
        case Name(name):
            return _name(name)
        case Call(function, arguments):
            return _call(function, arguments)
        case Unary(operator, operand):
            return operator + _factor(operand)
        case Chain(base, (("^", exponent),)):
            plain = isinstance(base, Name | Number) and " " not in latex(base)
            return f"{latex(base) if plain else _brackets(latex(base))}^{{{_superscript(exponent)}}}"
        case Chain(first, rest) if is_sum(node):
            return latex(first) + "".join(f" {operator} {_factor(operand)}" for operator, operand in rest)
        case Chain(Unary("-", first), rest):
            return "-" + _product([("*", first), *rest])
        case Chain(first, rest):
            return _product([("*", first), *rest])
    raise TypeError(f"{node} is not arithmetic")


def _name(name: str) -> str:
    if primed := re.fullmatch(f"([A-Za-z]+)({_PRIME}+)", name):
        return "{" + _name(primed[1]) + "'" * len(primed[2]) + "}"
    if GREEK.get(name, name) in GREEK.values():
        return "\\" + GREEK.get(name, name)
    if re.fullmatch("[A-Za-z]", name):
        return name
    if indexed := re.fullmatch(r"([^\W\d_]+)_?([0-9]+)", name):
        return f"{_name(indexed[1])}_{{{indexed[2]}}}"
    return rf"\textit{{{''.join(map(_character, name))}}}"


def _character(character: str) -> str:
    if character == "_":
        return r"\_"
    # pdflatex has no glyph for most of Unicode, and stops at the first that it lacks.
    is_latin = character <= "ÿ" and re.match("[A-Za-z0-9.]", unicodedata.normalize("NFD", character))
    return character if is_latin else f"(U+{ord(character):04X})"


def _call(function: str, arguments: tuple[Node, ...]) -> str:
    inner = [latex(argument) for argument in arguments]
    match function:
        case "sqrt":
            return rf"\sqrt{{{inner[0]}}}"
        case "abs":
            return rf"\left\lvert {inner[0]}\right\rvert"  # A plain bar would end the cell of a Markdown table.
        case "binomial":
            return rf"\binom{{{inner[0]}}}{{{inner[1]}}}"
        case "factorial":
            return (inner[0] if isinstance(arguments[0], Name | Number) else _brackets(inner[0])) + "!"
        case "exp" if size(arguments[0]) <= _LONGEST_SUPERSCRIPT and not re.search(r"frac|log", inner[0]):
            return rf"\mathrm{{e}}^{{{inner[0]}}}"
        case "log" if argument_of("binomial", arguments[0]):
            return rf"\log {inner[0]}"
    return (_FUNCTIONS.get(function) or _name(function)) + _brackets(", ".join(inner))


def _superscript(node: Node) -> str:
    match node:
        case Chain(above, (("/", below),)):
            return f"{_factor(above)}/{_brackets(latex(below)) if is_product(below) else _factor(below)}"
    return latex(node)


def _product(parts: list[tuple[str, Node]]) -> str:
    """Each division takes the factors since the previous fraction as its numerator."""
    groups: list[tuple[list[Node], list[Node]]] = []
    for operator, operand in parts:
        if not groups or (operator == "*" and groups[-1][1]):
            groups.append(([], []))
        above, below = groups[-1]
        (below if operator == "/" else above).append(operand)
    return _side_by_side([_fraction(above, below) for above, below in groups])


def _fraction(above: list[Node], below: list[Node]) -> str:
    return rf"\frac{{{_alone(above)}}}{{{_alone(below)}}}" if below else _side_by_side(list(map(_factor, above)))


def _alone(factors: list[Node]) -> str:
    return latex(factors[0]) if len(factors) == 1 else _side_by_side(list(map(_factor, factors)))


def _side_by_side(factors: list[str]) -> str:
    text = factors[0]
    for factor in factors[1:]:
        # Without a dot, 2 3 would read as 23, and 2 before a fraction as a mixed number.
        runs_on = factor[0].isdigit() or (factor.startswith(r"\frac") and text[-1].isdigit()) or text in ("0", "1")
        text += (r" \cdot " if runs_on else r" \, ") + factor
    return text


def _factor(node: Node) -> str:
    text = latex(node)
    return _brackets(text) if is_sum(node) or text[0] in "+-" else text


def _brackets(text: str) -> str:
    return rf"\left({text}\right)" if re.search(r"frac|binom|sqrt|\^|\(", text) else f"({text})"
