"""What a case says while it has no final outcome.

How soon news comes often depends on the news, so silence is evidence. `clock` gives each case's
age and delay, and `delays` the chance of a report by any age. `silence` turns those into the odds
of a pending 1, and `durations` into a pending amount's size. `provisional` weighs early values.
"""
