import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmengine.formula.syntax import Name, parse
from glmengine.symbolic.algebra import Algebra
from glmengine.symbolic.checking import agree, sign, spread_points
from glmengine.symbolic.notation import expression, latex, prose
from glmengine.symbolic.shapes import Domain
from glmengine.symbolic.trees import negated, terms, total


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - (b - c)", "a - (b - c)"),
        ("a/b * c", r"\frac{a}{b} \, c"),
        ("a/b/c", r"\frac{a}{b \, c}"),
        ("-(a + b)/c", r"-\frac{a + b}{c}"),
        ("-(a + b) * c", r"-(a + b) \, c"),
        ("a * -b", r"a \, (-b)"),
        ("2 * 3^x", r"2 \cdot 3^{x}"),
        ("2 * (1/3)", r"2 \cdot \frac{1}{3}"),
        ("-x^2 + (-x)^2", "-x^{2} + (-x)^{2}"),
        ("(a^b)^c", r"\left(a^{b}\right)^{c}"),
        ("x^(1/(2 * k))", r"x^{1/(2 \, k)}"),
        ("factorial(n - y)", "(n - y)!"),
        ("1.5e-07^x", r"\left(1.5 \cdot 10^{-7}\right)^{x}"),
        ("e * exp(x)", r"e \, \mathrm{e}^{x}"),
        ("λ + lambda_1", r"\lambda + \lambda_{1}"),
    ],
)
def test_latex_keeps_the_meaning(text, expected):
    assert latex(parse(text)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("input", r"\textit{input}"),
        ("claim_rate.b", r"\textit{claim\_rate.b}"),
        ("durée", r"\textit{durée}"),
        ("率", r"\textit{(U+7387)}"),
    ],
)
def test_a_name_stays_text(name, expected):
    assert latex(Name(name)) == expected


def test_a_sentence_has_a_plain_and_a_typeset_form():
    sentence = prose("So $b'(theta) = mu$.")
    assert (sentence.text, sentence.latex) == ("So b'(theta) = mu.", r"So ${b'}(\theta) = \mu$.")


POINTS = spread_points({"p": Domain(lower=0, upper=1), "t": Domain(upper=0), "x": Domain()})
PATTERNS = ["({} + {})", "({} - {})", "({} * {})", "({}/{})", "(-{} * {})", "(({})^2 * {})", "(sqrt(2 * {}) * {})"]
TEXTS = st.recursive(
    st.sampled_from(["p", "t", "x", "2", "0.5", "exp(t)", "log(p)", "p^x"]),
    lambda parts: st.builds(str.format, st.sampled_from(PATTERNS), parts, parts),
    max_leaves=6,
).filter(lambda text: sign(parse(f"abs({text})"), POINTS) > 0)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TEXTS)
def test_rewriting_and_printing_keep_the_value(text):
    tree = parse(text)
    for same in (total(terms(tree)), negated(negated(tree)), Algebra(POINTS).evaluated(tree)):
        printed = expression(same)
        assert agree(parse(printed.text), tree, POINTS)
        assert printed.latex.count(r"\left(") == printed.latex.count(r"\right)")
