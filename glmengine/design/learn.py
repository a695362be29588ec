"""Learning an encoding from the rows that a fit uses."""

import contextlib
from collections.abc import Mapping
from functools import lru_cache

from glmengine.columns import Kind, Level
from glmengine.design.encoding import Coding, Encoding, Term, Variable
from glmengine.design.levels import LevelCounts, refuse_stray_words, reorder
from glmengine.design.rows import Selection, frequencies
from glmengine.errors import GlmError
from glmengine.executors import Shards
from glmengine.formula.evaluate import Scope
from glmengine.formula.functions import columns_of, kind_of, transform_arguments, unwrapped
from glmengine.formula.sample import Sample
from glmengine.formula.syntax import Call, Name, Node, spell
from glmengine.formula.transforms import Polynomial, Spline, Transform
from glmengine.numerics import Array, Values
from glmengine.spec import Plan, factor_key
from glmengine.table import Partition


def learn_encoding(
    plan: Plan, kinds: Mapping[str, Kind], partitions: Shards[Partition], selections: Shards[Selection]
) -> Encoding:
    spec, formula = plan.spec, plan.formula
    transforms = _learn_transforms(plan, selections)
    variable_kinds = [kind_of(node, kinds) for node in formula.variables]
    factors = [node for node, kind in zip(formula.variables, variable_kinds, strict=True) if kind == "text"]
    counts = iter(selections.reduce(lambda part: _count_levels(part, factors, transforms, plan)) if factors else ())

    variables = []
    for node, text, kind in zip(formula.variables, formula.labels, variable_kinds, strict=True):
        if kind in ("text", "boolean"):
            key = factor_key(node)
            levels: list[Level] = [False, True]
            if kind == "text":
                counted = next(counts)
                levels = counted.present(key, spec.letter_case)
                if isinstance(bare := unwrapped(node), Name):
                    refuse_stray_words(bare.name, counted.levels, partitions)
            order, reference = spec.level_order.get(key), spec.reference_levels.get(key)
            variables.append(Variable(text, reorder(levels, key, order, reference, spec.letter_case)))
        else:
            basis = transforms.get(spell(unwrapped(node))) if transforms else None
            variables.append(Variable(text, basis=basis.width if isinstance(basis, Polynomial | Spline) else None))

    offsets = [*map(spell, formula.offsets), *([] if spec.offset is None else [spell(Name(spec.offset))])]
    terms = code_terms(formula.terms, formula.intercept, tuple([v.levels is not None for v in variables]))
    return Encoding(
        formula.intercept, tuple(variables), terms, tuple(offsets), spec.exposure, transforms, spec.letter_case
    )


@lru_cache(maxsize=64)
def code_terms(products: tuple[frozenset[int], ...], intercept: bool, is_factor: tuple[bool, ...]) -> tuple[Term, ...]:
    """R's rule: a factor loses its reference level in a term if an earlier term covers the rest of that term."""
    earlier: list[set[int]] = [set() for _ in is_factor]  # For each variable, the terms so far that hold it.
    needs_constant, terms = not intercept, []
    for place, term in enumerate(products):
        parts: list[tuple[int, Coding]] = []
        for index in sorted(term):
            if not is_factor[index]:
                parts.append((index, "numeric"))
                continue
            others = [earlier[other] for other in term if other != index]
            covered = not others or bool(set.intersection(*others))
            parts.append((index, "treatment" if covered and not needs_constant else "indicators"))
            needs_constant = False
        for index in term:
            earlier[index].add(place)
        terms.append(Term(tuple(parts)))
    return tuple(terms)


def _learn_transforms(plan: Plan, selections: Shards[Selection]) -> dict[str, Transform]:
    learned: dict[str, Transform] = {}
    for call in plan.formula.transforms:
        if (text := spell(call)) not in learned:
            learned = learned | {text: _learn_transform(call, learned, plan, selections)}
    return learned


def _learn_transform(call: Call, learned: dict[str, Transform], plan: Plan, selections: Shards[Selection]) -> Transform:
    def values(part: Selection) -> tuple[Array, Values]:
        return Scope(part.used, learned, plan.spec.letter_case).vector(call.arguments[0]), frequencies(part.used, plan)

    try:
        return transform_arguments(call).learn(Sample(selections.map(values)))
    except GlmError:
        raise
    except ValueError as error:
        detail = f"{spell(call)[:200]} cannot be used: {error}."
        raise GlmError("invalid_value", detail, next(columns_of(call), None), field="formula") from None


def _count_levels(
    part: Selection, factors: list[Node], transforms: dict[str, Transform], plan: Plan
) -> tuple[LevelCounts, ...]:
    scope, counts = Scope(part.used, transforms, plan.spec.letter_case), []
    for node in factors:
        found = LevelCounts.of(scope.value(node))
        if part.weightless is not None:
            with contextlib.suppress(GlmError):  # A bad value in a row that carries no weight does no harm.
                found += LevelCounts.of(scope.on(part.weightless).value(node))
        counts.append(found)
    return tuple(counts)
