"""R's expression grammar: text to a tree, and a tree back to one standard spelling."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, NoReturn

from glmengine.errors import GlmError, quoted
from glmengine.limits import DEFAULT_LIMITS, Limits
from glmengine.numerics import number_text


@dataclass(frozen=True, slots=True)
class Number:
    value: float


@dataclass(frozen=True, slots=True)
class Text:
    value: str


@dataclass(frozen=True, slots=True)
class Boolean:
    value: bool


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


@dataclass(frozen=True, slots=True)
class Unary:
    operator: str
    operand: "Node"


@dataclass(frozen=True, slots=True)
class Chain:
    """`first`, then operators of one precedence from left to right. Flat, so that a long sum is not deep."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


Node = Number | Text | Boolean | Name | Call | Unary | Chain

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINARY = {"~": 1, "|": 2, "&": 3, **dict.fromkeys(COMPARISONS, 5), "+": 6, "-": 6, "*": 7, "/": 7}
_BINARY |= {"%in%": 8, ":": 9, "^": 11}
_UNARY = {"!": 4, "-": 10, "+": 10}
WITHIN_TERM = _BINARY[":"] + 1
"""For `spell`: an expression that binds less tightly than this needs brackets to stand in an interaction."""
BESIDE_TILDE = _BINARY["~"] + 1
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_CONSTANTS: dict[str, Node] = {"TRUE": Boolean(True), "FALSE": Boolean(False), "Inf": Number(float("inf"))}
_PLAIN_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>{_PLAIN_NAME})
      | (?P<backticked>`(?:[^`\\]|\\.)+`)
      | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|\*\*|&&|\|\||[=!<>]=|[-+*/^:~|&!<>(),=])
      | (?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


@lru_cache(maxsize=256)
def parse(text: str, limits: Limits = DEFAULT_LIMITS) -> Node:
    """The tree of one expression. Which functions and names it may use is for its reader to say."""
    if len(text) > limits.formula_length:
        raise GlmError("too_large", f"The expression has {len(text)} characters; the limit is {limits.formula_length}.")
    if broken := re.search("[\ud800-\udfff]", text):
        raise GlmError("invalid_formula", f"Character {broken.start() + 1} is half of a surrogate pair, not text.")
    parser = _Parser(text, limits.formula_depth)
    tree = parser.expression(0, 0)
    if parser.token.kind != "end":
        parser.fail("an operator")
    return tree


class _Parser:
    def __init__(self, text: str, max_depth: int) -> None:
        self.tokens = [_Token(str(m.lastgroup), _SYNONYMS.get(m[0], m[0]), m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text)))
        self.index = 0
        self.max_depth = max_depth

    @property
    def token(self) -> _Token:
        return self.tokens[self.index]

    def take(self) -> _Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept(self, symbol: str) -> bool:
        found = self.token.text == symbol
        self.index += found
        return found

    def fail(self, expected: str) -> NoReturn:
        kind, text, position = self.token
        found = "the end" if kind == "end" else quoted(text)
        hint = ""
        if text == "=":
            hint = " Write == to compare."
        elif text in ("and", "or", "not"):
            hint = " Write and, or and not as &, | and !."
        elif kind in ("name", "stray"):
            hint = " Put a column name that has spaces or symbols in backticks, as in `unit price`."
        raise GlmError("invalid_formula", f"Expected {expected} at character {position + 1}, but found {found}.{hint}")

    def expression(self, weakest: int, depth: int) -> Node:
        """Read on while operators bind at least as tightly as `weakest`."""
        if depth > self.max_depth:
            raise GlmError("too_large", f"The expression is nested more than {self.max_depth} levels deep.")
        tree = self.operand(depth)
        while (level := _BINARY.get(self.token.text, -1)) >= weakest:
            rest = []
            while _BINARY.get(self.token.text) == level:
                operator = self.take().text
                rest.append((operator, self.expression(level if operator == "^" else level + 1, depth + 1)))
            tree = Chain(tree, tuple(rest))
        return tree

    def operand(self, depth: int) -> Node:
        kind, text, _ = self.token
        if text in _UNARY:
            return Unary(self.take().text, self.expression(_UNARY[text], depth + 1))
        if self.accept("("):
            inner = self.expression(0, depth + 1)
            if not self.accept(")"):
                self.fail("')'")
            return inner
        if kind in ("symbol", "stray", "end"):
            self.fail("a name or a number")
        self.take()
        if kind == "number":
            return Number(float(text.removesuffix("L")))
        if kind == "name":
            return self.call(text, depth) if self.accept("(") else _CONSTANTS.get(text, Name(text))
        content = re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
        return Text(content) if kind == "text" else Name(content)

    def call(self, function: str, depth: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.accept(")"):
            if (arguments or keywords) and not self.accept(","):
                self.fail("',' or ')'")
            if self.token.kind == "name" and self.tokens[self.index + 1].text == "=":
                keyword, _ = self.take(), self.take()
                keywords.append((keyword.text, self.expression(BESIDE_TILDE, depth + 1)))
            else:
                arguments.append(self.expression(BESIDE_TILDE, depth + 1))
        return Call(function, tuple(arguments), tuple(keywords))


def spell(node: Node, weakest: int = 0) -> str:
    """The standard spelling of a tree, spaced as R prints it. It parses back to the same meaning."""
    match node:
        case Number(value):
            return number_text(value)
        case Boolean(value):
            return str(value).upper()
        case Text(value):
            return _enclose(value, '"')
        case Name(name):
            return name if re.fullmatch(_PLAIN_NAME, name) and name not in _CONSTANTS else _enclose(name, "`")
        case Call(function, arguments, keywords):
            parts = [*map(spell, arguments), *(f"{keyword} = {spell(value)}" for keyword, value in keywords)]
            return f"{function}({', '.join(parts)})"
        case Unary(operator, operand):
            level = _UNARY[operator]
            text = operator + spell(operand, level)
        case Chain(first, rest):
            level = _BINARY[rest[0][0]]
            text = spell(first, level + 1) + "".join(
                (operator if operator in "^:/" else f" {operator} ") + spell(operand, level + 1)
                for operator, operand in rest
            )
    return f"({text})" if level < weakest else text


def _enclose(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
        case Unary(_, operand):
            return (operand,)
        case Chain(first, rest):
            return (first, *(operand for _, operand in rest))
    return ()


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, innermost first."""
    for child in children(node):
        yield from walk(child)
    yield node
