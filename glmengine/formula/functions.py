"""The allow-list: what an expression may call, with which arguments, and what kind of value it gives."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import msgspec
import numpy as np

from glmengine.columns import Kind, Level
from glmengine.errors import GlmError, quoted, some_quoted
from glmengine.formula.syntax import Boolean, Call, Chain, Name, Node, Number, Text, Unary, children, spell
from glmengine.formula.transforms import TRANSFORMS, Arguments


class Function(NamedTuple):
    apply: Callable[..., Any]
    least: int = 1
    most: int = 1


ELEMENTWISE = {
    "log": Function(lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base), most=2),
    "log1p": Function(np.log1p),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "exp": Function(np.exp),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "pmin": Function(lambda *values: reduce(np.minimum, values), 2, 100),
    "pmax": Function(lambda *values: reduce(np.maximum, values), 2, 100),
}
ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_OF_ONE_COLUMN = ("I", "factor", "is.na")
_PLACES = {"c": "after %in% or as an option", "cbind": "as the response", "offset": "as a term of its own"}
_LONGEST_RANGE = 10_000


def refuse(detail: str) -> NoReturn:
    raise GlmError("invalid_formula", detail)


def find_column(name: str, names: Collection[str]) -> str:
    """The table's spelling of a name, which matches in any case when only one column fits."""
    if name in names:
        return name
    matches = [column for column in names if column.casefold() == name.casefold()]
    if len(matches) == 1:
        return matches[0]
    close = matches or difflib.get_close_matches(name[:100], list(names)[:2000], 3)
    hint = f"Did you mean {' or '.join(map(quoted, close))}?"
    if not close:
        hint = f"The table has {some_quoted(list(names)) or 'none'}."
    raise GlmError("unknown_column", f"There is no column {quoted(name)}. {hint}", name)


def checked(node: Node, names: Collection[str]) -> Node:
    """The same expression with the table's spelling of each name, if it asks for nothing off the allow-list."""
    match node:
        case Name(name):
            return node if name in names else Name(find_column(name, names))
        case Unary(operator, operand):
            return Unary(operator, checked(operand, names))
        case Chain(first, (("%in%", choices),)):
            constants(choices)
            return Chain(checked(first, names), (("%in%", choices),))
        case Chain(first, rest):
            operator = rest[0][0]
            if operator in ("~", ":", "%in%") or (operator[0] in "=!<>" and len(rest) > 1):
                refuse(f"{quoted(spell(node))} cannot use {operator} in that place.")
            return Chain(checked(first, names), tuple((sign, checked(part, names)) for sign, part in rest))
        case Call(function, arguments, keywords) if function in TRANSFORMS and arguments:
            transform_arguments(node)
            return Call(function, (checked(arguments[0], names), *arguments[1:]), keywords)
        case Call("log", (argument,), (("base", base),)):
            return checked(Call("log", (argument, base)), names)
        case Call(function, arguments, _):
            _check_call(node)
            return Call(function, tuple(checked(argument, names) for argument in arguments))
    return node


def _check_call(call: Call) -> None:
    name = call.function
    if name in _PLACES:
        refuse(f"{name}() can be used only {_PLACES[name]}.")
    if name not in (known := (*ELEMENTWISE, *_OF_ONE_COLUMN, *TRANSFORMS)):
        refuse(f"There is no function {quoted(name)}. The functions are {', '.join(sorted((*known, *_PLACES)))}.")
    least, most = (ELEMENTWISE[name].least, ELEMENTWISE[name].most) if name in ELEMENTWISE else (1, 1)
    if call.keywords or not least <= len(call.arguments) <= most:
        count = "one argument" if most == 1 else f"{least} to {most} arguments"
        cure = " To order its levels, use level_order or reference_levels." if name == "factor" else ""
        refuse(f"{name}() takes {count}, without names, unlike {quoted(spell(call))}.{cure}")


def transform_arguments(call: Call) -> Arguments:
    kind = TRANSFORMS[call.function]
    names = kind.__struct_encode_fields__
    given = dict(call.keywords)
    unnamed = [name for name in names if name not in given]
    if len(given) < len(call.keywords) or len(call.arguments) - 1 > len(unnamed):
        refuse(f"{quoted(spell(call))} has too many arguments. After the column it takes {', '.join(names)}.")
    given.update(zip(unnamed, call.arguments[1:], strict=False))
    options: dict[str, Any] = {}
    for name, node in given.items():
        values = [int(v) if isinstance(v, float) and abs(v) < 1e9 and v.is_integer() else v for v in constants(node)]
        options[name] = values[0] if len(values) == 1 and name != "labels" else values
    try:
        return msgspec.convert(options, kind)
    except msgspec.ValidationError as error:
        refuse(f"In {quoted(spell(call))}: {str(error).replace('$.', '')}. It takes {', '.join(names)}.")


def constants(node: Node) -> list[Level]:
    """The values of an option or a set, such as `3`, `1/3`, `c("a", "b")` or `1:5`."""
    match node:
        case Number(value) | Text(value) | Boolean(value):
            return [value]
        case Name("T" | "F" as letter):
            return [letter == "T"]
        case Call("c", arguments, ()):
            values: list[Level] = []
            for argument in arguments:
                values += constants(argument)
                if len(values) > 20 * _LONGEST_RANGE:
                    raise GlmError("too_large", f"A set may have at most {20 * _LONGEST_RANGE} values.")
            return values
        case Unary("-" | "+" as sign, operand):
            return [-_number(operand) if sign == "-" else _number(operand)]
        case Chain(first, ((":", last),)):
            low, high = sorted((_number(first), _number(last)))
            if not high - low < _LONGEST_RANGE:
                raise GlmError("too_large", f"A range may have at most {_LONGEST_RANGE} values.")
            return [low + step for step in range(int(high - low) + 1)]
        case Chain(first, rest) if rest[0][0] in ARITHMETIC:
            result = _number(first)
            with np.errstate(all="ignore"):
                for operator, operand in rest:
                    result = float(ARITHMETIC[operator](result, _number(operand)))
            return [result]
    refuse(f"{quoted(spell(node))} must be a constant, such as 3, TRUE or c(1, 2). Put text in quotes.")


def _number(node: Node) -> float:
    values = constants(node)
    if len(values) != 1 or isinstance(values[0], str):
        refuse(f"{quoted(spell(node))} must be one number.")
    return float(values[0])


def operands(node: Node) -> tuple[Node, ...]:
    """The parts of an expression that are read from rows, as against its options."""
    match node:
        case Call(function, (first, *_), _) if function in TRANSFORMS:
            return (first,)
        case Chain(first, (("%in%", _),)):
            return (first,)
    return children(node)


def columns_of(node: Node, needed_only: bool = False) -> Iterator[str]:
    """The columns that an expression reads; if `needed_only`, those that make it missing when they are."""
    if isinstance(node, Name):
        yield node.name
    elif not (needed_only and isinstance(node, Call) and node.function == "is.na"):
        for operand in operands(node):
            yield from columns_of(operand, needed_only)


def transforms_of(node: Node) -> Iterator[Call]:
    """The calls that must learn, innermost first."""
    for operand in operands(node):
        yield from transforms_of(operand)
    if isinstance(node, Call) and node.function in TRANSFORMS:
        yield node


def unwrapped(node: Node) -> Node:
    """The expression inside any number of `I()`."""
    while isinstance(node, Call) and node.function == "I":
        node = node.arguments[0]
    return node


def kind_of(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    match node:
        case Name(name):
            return kinds[name]
        case Call("I", (inner,), _):
            return kind_of(inner, kinds)
        case Text() | Call("factor" | "cut", _, _):
            return "text"
        case Boolean() | Call("is.na", _, _) | Unary("!", _):
            return "boolean"
        case Chain(_, rest) if rest[0][0] not in ARITHMETIC:
            return "boolean"
    return "number"
