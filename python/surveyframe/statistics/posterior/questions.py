"""One question's answers, read once, from which the hidden values of any set of rows can be estimated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from surveyframe.devices import Device
from surveyframe.formula.columns import as_decimals, numbers
from surveyframe.numerics.arrays import Bools, Floats, Ints
from surveyframe.numerics.groups import members, sum_by
from surveyframe.statistics.posterior.base import HiddenDistribution
from surveyframe.statistics.posterior.bayes import posterior_means
from surveyframe.statistics.posterior.channel import Channel
from surveyframe.statistics.posterior.deconvolution import Deconvolution
from surveyframe.statistics.posterior.prior import Prior, fit_prior
from surveyframe.statistics.posterior.states import state_posteriors
from surveyframe.statistics.posterior.tally import Arm
from surveyframe.statistics.posterior.unbiased import Unbiased, answer_rates, tells_truth_or_card


@dataclass(frozen=True, eq=False)
class Amounts:
    channels: Sequence[Channel]
    #: By row; z and r are NaN where the answer is missing.
    arms: Ints
    z: Floats
    r: Floats

    @property
    def answered(self) -> Bools:
        return ~np.isnan(self.z)

    @property
    def needs_prior(self) -> bool:
        return not all(map(tells_truth_or_card, self.channels))

    def answer_rates(self, at: Floats) -> Floats:
        """The chances (2, threshold) that a row counts towards the CDF, with an amount above it and not."""
        if self.needs_prior:
            return np.array([np.zeros(len(at)), np.ones(len(at))])
        rates = [answer_rates(channel, at) for channel in self.channels]
        return np.average(rates, axis=0, weights=sum_by(self.arms, None, len(rates)) + 1e-9)

    def means(self, rows: Ints, weights: Floats) -> Floats:
        prior, means = self._prior(rows, weights), np.empty(len(rows))
        for tally, own in zip(prior.tallies, posterior_means(prior), strict=True):
            means[tally.arm.rows] = own[tally.arm.codes]
        # An answer too far out for the prior to explain keeps its unbiased value.
        return np.where(np.isnan(means), self.r[rows], means)

    def distribution(self, rows: Ints, weights: Floats) -> HiddenDistribution:
        if not self.needs_prior:
            return Unbiased(self.channels, self.arms[rows], self.z[rows], weights)
        fitted = np.flatnonzero(weights)
        prior, classes, first = self._prior(rows[fitted], weights[fitted]), np.empty(len(rows), dtype=np.intp), 0
        for tally in prior.tallies:
            classes[fitted[tally.arm.rows]] = (first + tally.classes)[tally.arm.codes]
            first += tally.size
        if len(fitted) < len(rows):  # rows with a weight only in replicates shape no bins, but count in those
            classes[weights == 0] = classes[fitted][self._most_alike(rows[weights == 0], rows[fitted])]
        return Deconvolution(prior, classes, weights / weights.sum())

    def _most_alike(self, rows: Ints, among: Ints) -> Ints:
        """For each row, the place in `among` of the nearest answer, in its own arm if that has any."""
        span = 2 * np.ptp(self.z[np.concatenate([rows, among])]) + 1
        wanted, given = (self.z[each] + span * self.arms[each] for each in (rows, among))
        order = np.argsort(given)
        return order[np.searchsorted((given[order[1:]] + given[order[:-1]]) / 2, wanted)]

    def _prior(self, rows: Ints, weights: Floats) -> Prior:
        shares, z = _positive(weights), self.z[rows]
        arms = zip(self.channels, members(self.arms[rows], len(self.channels)), strict=True)
        used = [Arm.of(channel, own, z[own], shares[own]) for channel, own in arms if len(own)]
        # Rounded, so that the weights' scale and order cannot change a count of bins.
        return fit_prior(used, round(1 / np.sum(shares**2), 6))


@dataclass(frozen=True, eq=False)
class States:
    """A trait or a category."""

    #: P(answer | hidden state), with the arms' answers side by side.
    chances: Floats
    #: The value of each result column in each state.
    values: Floats
    #: By row: its column of `chances`, or -1 without an answer.
    codes: Ints

    @property
    def answered(self) -> Bools:
        return self.codes >= 0

    def means(self, rows: Ints, weights: Floats) -> Floats:
        codes = self.codes[rows]
        totals = sum_by(codes, _positive(weights), self.chances.shape[1])
        return np.dot(self.values, state_posteriors(self.chances, totals)).take(codes, axis=1)


def read_question(device: Device, columns: Sequence[pl.Series]) -> Amounts | States:
    return read_states(device, columns) if device.hides_trait or device.levels else read_amounts(device, columns)


def read_amounts(device: Device, columns: Sequence[pl.Series]) -> Amounts:
    columns = [as_decimals(column) for column in columns]  # a Float32 100.1 must still equal the card 100.1
    arms, channels = np.zeros(len(columns[0]), dtype=np.intp), []
    for position, (own, rows, _) in enumerate(device.arms(columns)):
        arms[rows] = position
        channels.append(Channel.of(own.instructions()))
    r = device.unbias(columns)[0]
    return Amounts(channels, arms, numbers(columns[0]), r)


def read_states(device: Device, columns: Sequence[pl.Series]) -> States:
    """A trait may have several hidden states, as with `TwoBox`'s innocuous trait. The second half have the trait."""
    codes, tables, first = np.full(len(columns[0]), -1), [], 0
    for own, rows, answers in device.arms(columns):
        table, found = own.answer_table(answers)
        codes[rows] = np.where(found < table.shape[1], first + found, -1)
        tables.append(table)
        first += table.shape[1]
    states = max(map(len, tables))
    chances = np.hstack([np.repeat(table, states // len(table), axis=0) for table in tables])
    return States(chances, np.eye(states) if device.levels else np.repeat([[0.0, 1.0]], states // 2, axis=1), codes)


def _positive(weights: Floats) -> Floats:
    """Shares that sum to 1. A likelihood cannot take the negative weights that calibration may leave."""
    positive = np.maximum(weights, 1e-12 * weights.max())
    return positive / positive.sum()
