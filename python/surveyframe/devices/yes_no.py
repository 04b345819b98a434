"""The named devices whose answer is yes (1) or no (0). Each gives P(yes) without the trait and with it."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from surveyframe.devices.draws import SUM_TOLERANCE
from surveyframe.devices.trait import Probability, TraitDevice
from surveyframe.errors import SurveyError
from surveyframe.interface.public import public
from surveyframe.numerics.arrays import Floats


class YesNoDevice(TraitDevice):
    """A frozen dataclass whose fields are all probabilities, and that gives its two `_rates`."""

    def _probabilities(self) -> list[str]:
        device: Any = self
        return [field.name for field in fields(device)]

    def _chances(self) -> Floats:
        yes = np.clip(self._rates(), 0, 1)
        return np.column_stack([1 - yes, yes])


@public
@dataclass(frozen=True, repr=False)
class Warner(YesNoDevice):
    """Says whether a statement is true: "I have the trait" with probability p, else its opposite.

    R: `RRTCS::Warner`.

    {by_row}

    Args:
        p: The chance of the statement "I have the trait". It may not be 0.5.

    See Also:
        `Crosswise`, `ForcedResponse`, `rr_mean`

    Examples:
        >>> from surveyframe import Warner
        >>> Warner(0.75).yes_rates
        (0.25, 0.75)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return 1 - self.p, self.p


@public
@dataclass(frozen=True, repr=False)
class Crosswise(YesNoDevice):
    """Says whether the sensitive question and an innocuous one (yes with probability p) have the same answer.

    R: `RRreg::RRuni(model = "Crosswise")`.

    {by_row}

    Args:
        p: The chance of a yes to the innocuous question. It may not be 0.5.

    See Also:
        `Triangular`, `Warner`, `rr_mean`

    Examples:
        >>> from surveyframe import Crosswise
        >>> Crosswise(0.25).yes_rates
        (0.75, 0.25)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return 1 - self.p, self.p


@public
@dataclass(frozen=True, repr=False)
class Triangular(YesNoDevice):
    """Says whether the sensitive question or an innocuous one (yes with probability p) has the answer yes.

    R: `RRreg::RRuni(model = "Triangular")`.

    {by_row}

    Args:
        p: The chance of a yes to the innocuous question.

    See Also:
        `Crosswise`, `rr_mean`

    Examples:
        >>> from surveyframe import Triangular
        >>> Triangular(0.25).yes_rates
        (0.25, 1.0)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return self.p, 1


@public
@dataclass(frozen=True, repr=False)
class UnrelatedQuestion(YesNoDevice):
    """Answers the sensitive question with probability p, else an innocuous one (yes with probability alpha).

    R: `RRTCS::Horvitz`.

    {by_row}

    Args:
        p: The chance of getting the sensitive question.
        alpha: The chance of a yes to the innocuous question.

    See Also:
        `TwoBox`, `SoberanisCruz`, `rr_mean`

    Examples:
        >>> from surveyframe import UnrelatedQuestion
        >>> UnrelatedQuestion(p=0.5, alpha=0.5).yes_rates
        (0.25, 0.75)
    """

    p: Probability
    alpha: Probability

    def _rates(self) -> tuple[Any, Any]:
        return (1 - self.p) * self.alpha, 1 - (1 - self.p) * (1 - self.alpha)


@public
@dataclass(frozen=True, repr=False)
class SoberanisCruz(UnrelatedQuestion):
    """The unrelated question, with an innocuous trait that may be correlated with the sensitive one.

    Estimates are right for the whole population only, since `alpha` may differ between subpopulations.

    R: `RRTCS::SoberanisCruz`.

    {by_row}

    Args:
        p: The chance of getting the sensitive question.
        alpha: The innocuous trait's share of the population.

    See Also:
        `UnrelatedQuestion`, `rr_mean`

    Examples:
        >>> from surveyframe import SoberanisCruz
        >>> SoberanisCruz(p=0.5, alpha=0.5).yes_rates
        (0.25, 0.75)
    """


@public
@dataclass(frozen=True, repr=False)
class ForcedResponse(YesNoDevice):
    """Is told to say yes with probability p_yes and no with probability p_no; otherwise tells the truth.

    R: `RRTCS::ForcedResponse`.

    {by_row}

    Args:
        p_yes: The chance of being told to say yes.
        p_no: The chance of being told to say no.

    See Also:
        `Devore`, `UnrelatedQuestion`, `rr_mean`

    Examples:
        >>> from surveyframe import ForcedResponse
        >>> ForcedResponse(p_yes=0.25, p_no=0.125).yes_rates
        (0.25, 0.875)
    """

    p_yes: Probability
    p_no: Probability

    def _rates(self) -> tuple[Any, Any]:
        if (forced := np.fmax.reduce(np.ravel(self.p_yes + self.p_no), initial=0)) > 1 + SUM_TOLERANCE:
            raise SurveyError(f"p_yes + p_no is {forced:g}. Keep it below 1, to leave room for the truth.")
        return self.p_yes, 1 - self.p_no


@public
@dataclass(frozen=True, repr=False)
class Mangat(YesNoDevice):
    """Says yes with the trait; without it, uses `Warner(p)`.

    R: `RRreg::RRuni(model = "Mangat")`. RRTCS gives the name to another device.

    {by_row}

    Args:
        p: The chance of the statement "I have the trait".

    See Also:
        `Warner`, `MangatSingh`, `rr_mean`

    Examples:
        >>> from surveyframe import Mangat
        >>> Mangat(0.75).yes_rates
        (0.25, 1.0)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return 1 - self.p, 1


@public
@dataclass(frozen=True, repr=False)
class Devore(YesNoDevice):
    """Tells the truth with probability p, else says yes.

    R: `RRTCS::Devore`.

    {by_row}

    Args:
        p: The chance of being told to answer truthfully.

    See Also:
        `ForcedResponse`, `rr_mean`

    Examples:
        >>> from surveyframe import Devore
        >>> Devore(0.75).yes_rates
        (0.25, 1.0)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return 1 - self.p, 1


@public
@dataclass(frozen=True, repr=False)
class MangatSingh(YesNoDevice):
    """Tells the truth with probability t, else uses `Warner(p)`.

    R: `RRTCS::MangatSingh`.

    {by_row}

    Args:
        p: The chance of the statement "I have the trait".
        t: The chance of being told to answer truthfully.

    See Also:
        `Warner`, `Mangat`, `rr_mean`

    Examples:
        >>> from surveyframe import MangatSingh
        >>> MangatSingh(p=0.75, t=0.5).yes_rates
        (0.125, 0.875)
    """

    p: Probability
    t: Probability

    def _rates(self) -> tuple[Any, Any]:
        return (1 - self.t) * (1 - self.p), 1 - (1 - self.t) * (1 - self.p)


@public
@dataclass(frozen=True, repr=False)
class MangatSinghSingh(YesNoDevice):
    """Says yes with the trait; without it, uses `UnrelatedQuestion(p, alpha)`.

    R: `RRTCS::MangatSinghSingh`.

    {by_row}

    Args:
        p: The chance that a person without the trait gets the sensitive question.
        alpha: The chance of a yes to the innocuous question.

    See Also:
        `UnrelatedQuestion`, `Mangat`, `rr_mean`

    Examples:
        >>> from surveyframe import MangatSinghSingh
        >>> MangatSinghSingh(p=0.5, alpha=0.5).yes_rates
        (0.25, 1.0)
    """

    p: Probability
    alpha: Probability

    def _rates(self) -> tuple[Any, Any]:
        return (1 - self.p) * self.alpha, 1


@public
@dataclass(frozen=True, repr=False)
class SinghJoarder(YesNoDevice):
    """Uses `Warner(p)`, but a person with the trait whose card calls for a no draws once more.

    R: `RRTCS::SinghJoarder`.

    {by_row}

    Args:
        p: The chance of the statement "I have the trait".

    See Also:
        `Warner`, `rr_mean`

    Examples:
        >>> from surveyframe import SinghJoarder
        >>> SinghJoarder(0.75).yes_rates
        (0.25, 0.9375)
    """

    p: Probability

    def _rates(self) -> tuple[Any, Any]:
        return 1 - self.p, 1 - (1 - self.p) ** 2


# A yes/no question asked openly, for where `Direct` has to stand beside devices for a trait.
OPEN_QUESTION = ForcedResponse(0, 0)
