"""Holds dates within their range for networks, whose slope at its end is mostly noise. A linear term has the trend."""

from dataclasses import replace

from cbp._data.encoding import Encoding, Feature, Shape
from cbp._data.summary import Summary

WIDEST = 4.0  # a held input's range, however far off a few dates lie


def with_dates_held(inputs: Encoding, summary: Summary, dates: list[int]) -> Encoding:
    """The same inputs, but that each date's first is a ramp across its range."""
    low, high = (((end - inputs.centre) * inputs.factor).tolist() for end in (summary.low, summary.high))
    features = list(inputs.features or (Feature(Shape.LINEAR, column) for column in range(inputs.columns)))
    for column in dates:
        if (width := high[column] - low[column]) > 0:
            first = [one.column for one in features].index(column)
            gain = min(max(width, WIDEST / 2), WIDEST)
            features[first] = Feature(Shape.RAMP, column, 1 / width, -low[column] / width, gain)
    return replace(inputs, features=tuple(features))


def with_dates_held_later(inputs: Encoding, summary: Summary) -> Encoding:
    """The ramps go on to the last dates of these rows, and are the same as far as they went."""
    high = ((summary.high - inputs.centre) * inputs.factor).tolist()

    def longer(one: Feature) -> Feature:
        if not (one.is_held_date and (end := one.slope * high[one.column] + one.offset) > 1):
            return one
        return one._replace(slope=one.slope / end, offset=one.offset / end, gain=one.gain * end)

    return replace(inputs, features=tuple(map(longer, inputs.features)))
