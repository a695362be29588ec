"""What is known of each link in a comparison, and the rules that judge whether the choice among them matters."""

from collections.abc import Iterator

from msgspec import Struct

from glmengine.analyses.link_test import LinkTest
from glmengine.design.encoding import INTERCEPT
from glmengine.errors import Notice
from glmengine.families import Family

PLAUSIBLE_AIC = 10.0
"""A link further than this above the least AIC is ruled out by the data, and has no say in the verdict."""
SIGNIFICANT, CLEARLY_NOT = 0.05, 0.10
"""Links disagree about a coefficient when its p-value is below the one and above the other."""
MISFIT = 0.01
"""The p-value of the link test below which the best link does not fit."""
PROBABILITY_GAP, RELATIVE_GAP = 0.10, 0.25
_MOST_NAMED = 10


class Gaps(Struct, frozen=True):
    """Between predictions for the fitted rows: in probability for a binomial, else as a share of the best link's."""

    largest: float | None
    typical: float | None
    """The mean over the rows."""


class LinkFit(Struct, frozen=True):
    link: str
    model_id: str | None
    deviance: float
    aic: float | None
    delta_aic: float | None
    """Above the best link's. With no AIC: the excess deviance ÷ the best link's dispersion."""
    weight: float | None
    """Akaike's weight."""
    plausible: bool
    """Whether `delta_aic` is at most 10. Only such links count towards the verdict."""
    coefficient_ratio: float | None
    """The median of `ratio` over the coefficients, without the intercept."""
    gaps: Gaps
    """From the best link."""
    link_test: LinkTest | None
    """A small p-value means that this link does not fit. Null where the test has nothing to go on or does not hold."""
    warnings: list[Notice]


class UnderLink(Struct, frozen=True):
    link: str
    estimate: float | None
    sign: int | None
    """Of the effect on the mean, so it is comparable under links that run downwards, such as the inverse."""
    p_value: float | None
    significant: bool | None
    """At 5%."""
    ratio: float | None
    """The reference link's coefficient ÷ this one."""


class CoefficientAcrossLinks(Struct, frozen=True):
    name: str
    term: str
    links: list[UnderLink]


def judge_links(
    fits: list[LinkFit], coefficients: list[CoefficientAcrossLinks], gaps: Gaps, asked_gap: float, family: Family
) -> tuple[list[str], list[str]]:
    """The reasons to call the model fragile, and what else its user should know. `asked_gap` is at `predict_at`."""
    best, plausible = fits[0], [fit.link for fit in fits if fit.plausible]
    disputes = [text for c in coefficients if c.term != INTERCEPT for text in _disputes(c, plausible)]
    doubts = disputes[:_MOST_NAMED]
    if len(disputes) > _MOST_NAMED:
        doubts.append(f"The links disagree about {len(disputes) - _MOST_NAMED} more coefficients.")
    limit, style = (PROBABILITY_GAP, "{:.2g} in probability") if family.counts_successes else (RELATIVE_GAP, "{:.1%}")
    for where, gap in (("a fitted row", gaps.largest or 0.0), ("a row of predict_at", asked_gap)):
        if gap > limit:
            doubts.append(f"Links that fit about equally well differ by {style.format(gap)} at {where}.")
    if best.link_test and best.link_test.p_value < MISFIT:
        found = f"Even the best link, {best.link}, fails the link test (p = {best.link_test.p_value:.2g})"
        doubts.append(f"{found}: a curve or an interaction is probably missing.")
    if len(fits) == 1:
        return [*doubts, f"Only the {best.link} link could be fitted, so nothing is known of the others."], []

    findings = []
    if len(plausible) == 1:
        findings.append(f"The data single out the {best.link} link, so use that one.")
    elif not doubts:
        agreement = f"agree on which coefficients matter, and differ by at most {style.format(gaps.largest or 0)}"
        findings.append(f"The links that fit well ({', '.join(plausible)}) {agreement}.")
    if ruled_out := [fit.link for fit in fits if not fit.plausible]:
        findings.append(f"The data rule out {', '.join(ruled_out)}: more than {PLAUSIBLE_AIC:g} behind {best.link}.")
    return doubts, findings


def _disputes(coefficient: CoefficientAcrossLinks, plausible: list[str]) -> Iterator[str]:
    tested = [(under.p_value, under) for under in coefficient.links if under.link in plausible]
    ordered = sorted(((p, under) for p, under in tested if p is not None), key=lambda pair: pair[0])
    if not ordered or ordered[0][0] >= SIGNIFICANT:
        return
    (least, surest), (most, weakest) = ordered[0], ordered[-1]
    if opposed := [under.link for _, under in ordered if under.significant and under.sign != surest.sign]:
        yield f"{coefficient.name} is significant with one sign under {surest.link} and the other under {opposed[0]}."
    elif most > CLEARLY_NOT:
        found = f"{coefficient.name} is significant under {surest.link} (p = {least:.2g})"
        yield f"{found} but not under {weakest.link} (p = {most:.2g})."
