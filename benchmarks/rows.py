"""One line of the table: our figure, the others', and the target."""

from msgspec import Struct

from benchmarks.contest import Outcome


class Row(Struct, omit_defaults=True):
    label: str
    ours: Outcome
    others: dict[str, Outcome]
    target: float | None = None
    at_most: bool = False
    """The ratio is ours over theirs, and the target a ceiling. Otherwise it is theirs over ours, and a floor."""
    unit: str = "seconds"
    """Or `bytes`, or `requests` for seconds per request."""

    @property
    def best(self) -> Outcome | None:
        measured = [outcome for outcome in self.others.values() if outcome.figure is not None]
        return min(measured, key=lambda outcome: outcome.figure or 0, default=None)

    @property
    def ratio(self) -> float | None:
        if self.best is None or self.best.figure is None or self.ours.figure is None:
            return None
        return self.ours.figure / self.best.figure if self.at_most else self.best.figure / self.ours.figure

    @property
    def is_bound(self) -> bool:
        """Whether a cap cut a run short, so that the true ratio lies further out."""
        return self.ours.capped or (self.best is not None and self.best.capped)

    @property
    def differs(self) -> bool:
        return any(outcome.differs for outcome in self.others.values())

    @property
    def verdict(self) -> str:
        if self.differs:
            return "**answers differ**"
        if self.target is None:
            return ""
        if self.ratio is None:
            return "not measured"
        met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        if self.is_bound and met == self.ours.capped:
            return "not shown"
        return "met" if met else "**missed**"
