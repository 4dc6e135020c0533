"""A case's features and its type, laid out as the columns of the regressions."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import deferred
from upcurve._model.online.features import LABEL, NUMBER, Encoder, count_row, encode
from upcurve._model.online.own_effects import CONSTANT
from upcurve._model.online.regression import Design
from upcurve._model.priors import TUNING

# A number has no usual range until it has been seen this often.
_ROWS_FOR_A_RANGE = 12


@routine(inner=True)
def _bound_numbers(encoder: Encoder, row: Floats) -> None:
    """One mistyped number must not set the scale. Ones that keep coming widen it step by step."""
    columns = encoder.fitted
    for column in range(1, columns.used[0]):
        feature, per_spread = columns.feature[column], columns.per_spread[column]
        if columns.role[column] == NUMBER and per_spread and not math.isnan(row[feature]):
            centre = columns.origin[column] + columns.centre[column]
            if encoder.counts[feature, 1] >= _ROWS_FOR_A_RANGE:
                reach = 3 * TUNING.widest_feature / per_spread
                row[feature] = min(max(row[feature], centre - reach), centre + reach)


@deferred
def encode_row(encoder: Encoder, design: Design, row: Floats, counts: bool) -> None:
    """With `counts`, the row is a new case, from which labels and scales are learned."""
    _bound_numbers(encoder, row)
    if counts:
        count_row(encoder, row, 1.0)
    out, used = design.columns[CONSTANT:], encoder.fitted.used[0]
    encode(encoder, row, out)
    for column in range(1, used):
        if encoder.fitted.role[column] == NUMBER:
            out[column] = min(max(out[column], -TUNING.widest_feature), TUNING.widest_feature)
        elif encoder.fitted.role[column] == LABEL:
            out[column] *= TUNING.label_size
    design.used[0] = CONSTANT + used


@kernel(inner=True)
def lay_case(
    encoder: Encoder, design: Design, row: Floats, features: Floats, case_type: int, counts: bool
) -> None:
    """`row` is scratch space, with a place for each named feature and maybe one for the type."""
    design.columns[CONSTANT] = 1
    if len(row):
        for place in range(len(row)):
            row[place] = features[place] if place < len(features) else case_type
        encode_row(encoder, design, row, counts)
