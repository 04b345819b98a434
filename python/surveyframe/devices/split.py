"""A split sample: each row answered through the device of its own arm."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from surveyframe.devices.amounts import Direct
from surveyframe.devices.base import Device
from surveyframe.devices.categories import Misclassification, match_levels, name_levels
from surveyframe.devices.yes_no import OPEN_QUESTION
from surveyframe.errors import SurveyError, listing
from surveyframe.numerics.arrays import Floats, Ints
from surveyframe.numerics.groups import members


class SplitSample(Device):
    """The devices of a mapping, applied to the rows whose arms are `arms`.

    Beside `TwoBox`, an arm whose device takes one answer reads the first of the two columns. `settings` has each
    device's `row_settings`, in all the rows.
    """

    def __init__(
        self, devices: Mapping[Any, Device], arms: pl.Series, settings: Sequence[Mapping[str, pl.Series]] = ()
    ) -> None:
        if not devices or not all(isinstance(device, Device) for device in devices.values()):
            raise SurveyError('device= must map each arm to a device, as in {"a": Direct(), "b": Warner(0.7)}.')
        self.names = name_levels("The arms in device=", devices)
        self.devices = asking_alike(list(devices.values()))
        self.rows = members(arm_codes(arms, self.names), len(self.names))
        for arm, columns in enumerate(settings):
            own = {name: column[self.rows[arm]] for name, column in columns.items()}
            self.devices[arm] = self.devices[arm].for_rows(own)
        self.size = len(arms)
        self.answers = max(device.answers for device in self.devices)
        self.levels = self.devices[0].levels
        self.hides_trait = all(device.hides_trait for device in self.devices)
        rates = {device.yes_rates for device in self.devices}
        self.yes_rates = rates.pop() if len(rates) == 1 else None

    @property
    def symmetric(self) -> bool:
        return all(device.symmetric for device in self.devices)

    def arms(self, answers: Sequence[pl.Series]) -> Iterator[tuple[Device, Ints, list[pl.Series]]]:
        """Each arm's device, rows and answers."""
        columns = self._columns(answers)
        for device, rows in zip(self.devices, self.rows, strict=True):
            yield device, rows, [column.gather(rows) for column in columns[: device.answers]]

    def unbias(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        return self._pooled(answers, lambda device, own: device.unbias(own))

    def trait_likelihoods(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats]:
        return self._pooled(answers, lambda device, own: device.trait_likelihoods(own))

    def trait_variances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Floats] | None:
        variances = np.empty((2, self.size))
        for device, rows, own in self.arms(answers):
            if (found := device.trait_variances(own)) is None:
                return None
            variances[0, rows], variances[1, rows] = found
        return variances[0], variances[1]

    def answer_chances(self, answers: Sequence[pl.Series]) -> tuple[Floats, Ints]:
        tables, settings, first = [], np.empty(self.size, dtype=np.intp), 0
        for device, rows, own in self.arms(answers):
            table, codes = device.answer_chances(own)
            tables.append(table)
            settings[rows] = first + codes
            first += table.shape[2]
        most = max(map(len, tables))
        return np.concatenate([np.pad(each, ((0, most - len(each)), (0, 0), (0, 0))) for each in tables], 2), settings

    def fourth_powers(self, r: Floats, centres: Floats) -> Floats:
        powers = np.empty(len(r))
        for device, rows in zip(self.devices, self.rows, strict=True):
            powers[rows] = device.fourth_powers(r[rows], centres[rows])
        return powers

    def _pooled(
        self, answers: Sequence[pl.Series], read: Callable[[Device, list[pl.Series]], tuple[Floats, Floats]]
    ) -> tuple[Floats, Floats]:
        shape = (self.size,) if self.levels is None else (len(self.levels), self.size)
        first, second = np.empty(shape), np.empty(shape)
        for device, rows, own in self.arms(answers):
            first[..., rows], second[..., rows] = read(device, own)
        return first, second

    def __repr__(self) -> str:
        return f"SplitSample({dict(zip(self.names, self.devices, strict=True))!r})"


def arm_codes(arms: pl.Series, names: Sequence[str]) -> Ints:
    codes, unknown = match_levels(arms, names)
    if unknown:
        raise SurveyError(
            f"{arms.name!r} holds {listing(unknown)}, but device= has only {listing(names)}. Give each arm a device."
        )
    if missing := np.count_nonzero(codes == len(names)):
        raise SurveyError(
            f"{arms.name!r} has {missing} missing values, so those rows have no device. "
            "Fill them in, or filter the design to leave them out."
        )
    return codes


def asking_alike(devices: list[Device]) -> list[Device]:
    """The devices, with `Direct` asking the others' kind of question and every category in one order of levels."""
    hiding = [device for device in devices if not isinstance(device, Direct)]
    levels = next((device.levels for device in hiding if device.levels), None)
    if levels is not None:
        return [_with_levels(device, levels) for device in devices]
    if hiding and all(device.hides_trait for device in hiding):
        return [OPEN_QUESTION if isinstance(device, Direct) else device for device in devices]
    return devices


def _with_levels(device: Device, levels: tuple[str, ...]) -> Device:
    if isinstance(device, Direct):
        return Misclassification(np.eye(len(levels)), levels)
    if not isinstance(device, Misclassification) or set(device.levels) != set(levels):
        raise SurveyError(f"Every arm must ask about the same levels, {listing(levels)}, and {device!r} does not.")
    order = [device.levels.index(level) for level in levels]
    return Misclassification(device.chances[np.ix_(order, order)], levels)
