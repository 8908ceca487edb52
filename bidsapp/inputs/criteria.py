"""The tests of --include and --reference, such as ``diagnosis=AD,MCI`` and ``age>=60``."""

import operator
import re
from collections.abc import Sequence

import numpy as np

from bidsapp.errors import DataError, UsageError, nearest
from bidsapp.inputs.phenotypes import Phenotypes
from bidsapp.inputs.values import comparable, read_numbers
from bidsapp.visits import Visit

_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def passes(test: str, phenotypes: Phenotypes, visits: Sequence[Visit]) -> np.ndarray:
    """Whether each visit passes. A missing value passes no test."""
    parts = re.fullmatch(r"\s*(.+?)\s*(>=|<=|!=|==?|>|<)\s*(.+?)\s*", test)
    if not parts:
        raise UsageError(f"{test!r} is not a test. Write it as diagnosis=AD,MCI or 'age>=60'.")
    name, sign, value = parts.groups()
    cells = phenotypes.cells(name, visits)
    if sign in _ORDERS:
        if not isinstance(limit := comparable(value), float):
            raise UsageError(f"The test {test!r} needs a number after {sign}.")
        return _ORDERS[sign](read_numbers(cells, short_codes=True), limit)
    present = cells.present()
    values = [comparable(present.get(i, "")) for i in range(len(visits))]
    # A sidecar's Levels let a code be named by its meaning.
    levels = cells.description.get("Levels")
    meanings = (
        {comparable(str(m)): comparable(c) for c, m in levels.items()} if isinstance(levels, dict) else {}
    )
    wanted, seen = set(), set(values) - {None}
    for word in [value] if comparable(value) in seen and not value[0].isdigit() else value.split(","):
        code = comparable(word) if comparable(word) in seen else meanings.get(comparable(word))
        if code is None and not isinstance(comparable(word), float):
            raise DataError(
                f"In the test {test!r}, nobody has {word!r}. {nearest(word, set(present.values()))}"
            )
        wanted.add(code)
    return np.array([own is not None and (own in wanted) != (sign == "!=") for own in values], bool)
