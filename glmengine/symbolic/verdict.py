"""Whether a link is the canonical one: whether theta is the link, up to scale and shift."""

import numpy as np
from msgspec import Struct

from glmengine.links import Link
from glmengine.symbolic.notation import prose
from glmengine.symbolic.shapes import Curve, Derivation, Expression

_TOLERANCE = 1e-9


class LinkVerdict(Struct, frozen=True):
    link: str
    canonical: bool
    reason: Expression


def judge_link(derivation: Derivation, link: Link, *, is_default: bool = False) -> LinkVerdict:
    """The link is canonical only if it is so at each setting of the constants."""
    findings = [_judge(curve, link) for curve in derivation.curves]
    canonical, reason = min(findings, key=lambda finding: finding[0])
    subject = f"The {link.name.replace('_', ' ')} link"
    if is_default:
        subject += ", which fits use by default,"
    return LinkVerdict(link.name, canonical, prose(f"{subject} is {'' if canonical else 'not '}canonical: {reason}"))


def _judge(curve: Curve, link: Link) -> tuple[bool, str]:
    means, thetas = np.array(curve.means) / (curve.trials or 1), np.array(curve.thetas)
    mean = "mean" if curve.trials in (None, 1) else "mean proportion"
    setting = ", ".join(f"${name} = {number:.4g}$" for name, number in curve.constants.items())
    setting = f" (with {setting})" if setting else ""
    with np.errstate(all="ignore"):
        etas = link.link(means)
        rates = np.diff(thetas) / np.diff(etas)
    taken = link.mean_range.holds(means) & np.isfinite(etas)
    if not taken.all():
        return False, f"the {mean} can be {means[~taken][0]:.3g}, which has a $theta$ but which the link cannot take."
    if not np.isfinite(rates).all():
        return False, "it gives one value to means that differ in $theta$."
    if np.allclose(rates, rates[0], rtol=_TOLERANCE, atol=0):
        return True, _relation(rates[0], thetas[0] - rates[0] * etas[0], np.abs(thetas).max(), mean, setting)
    first, second = sorted((int(rates.argmin()), int(rates.argmax())))
    return False, (
        f"$theta$ is not the link $g$ up to scale and shift. If it were, it would change in a fixed proportion to $g$. "
        f"But{setting} it changes {rates[first]:.4g} times as much as $g$ when the {mean} goes from {means[first]:.3g} "
        f"to {means[first + 1]:.3g}, and {rates[second]:.4g} times as much from {means[second]:.3g} to "
        f"{means[second + 1]:.3g}. A link need not be canonical to be used."
    )


def _relation(scale: float, shift: float, magnitude: float, mean: str, setting: str) -> str:
    factor = {"1": "", "-1": "-"}.get(f"{scale:.6g}", f"{scale:.6g} * ")
    constant = "" if abs(shift) < _TOLERANCE * magnitude else f" {'+' if shift > 0 else '-'} {abs(shift):.6g}"
    if not factor and not constant:
        return f"applied to the {mean}, it gives $theta$ itself{setting}."
    return (
        f"with $g$ the link applied to the {mean}, $theta = {factor}g{constant}${setting}. The coefficients absorb "
        "such a scale or shift, so the fitted means are the same."
    )
