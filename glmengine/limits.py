"""Caps on the work that one request can ask for."""

from msgspec import Struct


class Limits(Struct, frozen=True):
    formula_length: int = 100_000
    """Characters in a formula, filter or other expression."""
    formula_depth: int = 50
    """Nesting of brackets, calls and operators."""
    terms: int = 5_000
    """Terms of a formula, once it is expanded."""
    coefficients: int = 200_000
    """Columns of the design."""
    design_bytes: int = 2**31
    """Working memory for the design's cross-products and the blocks in progress."""


DEFAULT_LIMITS = Limits()
