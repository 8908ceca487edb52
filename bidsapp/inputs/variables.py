"""Reading a column for the part it plays: target, covariate, site, family, age or sex."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.cohort.design import looks_coded
from bidsapp.errors import DataError, Problems, some
from bidsapp.inputs.phenotypes import Phenotypes
from bidsapp.inputs.values import Cells, read_categories, read_numbers, read_variable
from bidsapp.settings import PeopleSettings
from bidsapp.visits import Visit

log = logging.getLogger(__name__)

MOST_LEVELS = 30
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}


@dataclass(frozen=True)
class Variables:
    """Columns for a list of visits. A column with a fault is noted in `problems` and given as absent."""

    phenotypes: Phenotypes
    visits: Sequence[Visit]
    settings: PeopleSettings
    problems: Problems

    def target(self, name: str | None, fitting: bool) -> pd.Series | None:
        if name is None or not (fitting or self.phenotypes.has(name)):
            return None
        return self._noted(name, self._read_target if fitting else self._read)

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        columns = (self._noted(name, self._read_comparable) for name in names)
        return self._as_frame({column.name: column for column in columns if column is not None})

    def grouping(self, choice: str, usual_name: str, keep_case: bool = False) -> pd.Series | None:
        """The column of sites or of families: the one chosen, none, or that with the usual name."""
        name = {"auto": self.phenotypes.find(usual_name), "none": None}.get(choice.lower(), choice)
        if name is None:
            return None
        column = self._noted(name, lambda cells: read_categories(cells, keep_case), choice == "auto")
        return None if column is not None and choice == "auto" and column.isna().all() else column

    def known(self, usual_names: Mapping[str, Sequence[str]], needed_for: str | None = None) -> pd.DataFrame:
        """Columns that are used unasked. A fault in one stops the run only if it is needed."""
        found = {}
        for role, names in usual_names.items():
            if name := self.phenotypes.find(*names):
                with self.problems.noting():
                    try:
                        column = self.phenotypes.column(name, self.visits, self._read_comparable, True)
                        found[role] = _standard_sex(column) if role == "sex" else column
                    except DataError as error:
                        if needed_for:
                            raise DataError(f"{error} The column is needed {needed_for}.") from error
                        log.warning("%s is not used. %s", name, error)
        return self._as_frame({role: column for role, column in found.items() if column.notna().any()})

    def _as_frame(self, columns: dict[Any, pd.Series]) -> pd.DataFrame:
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.visits)))

    def _noted(self, name: str, read: Callable[[Cells], Any], first_table: bool = False) -> pd.Series | None:
        with self.problems.noting():
            return self.phenotypes.column(name, self.visits, read, first_table)
        return None

    def _read(self, cells: Cells) -> np.ndarray | pd.Categorical:
        return read_categories(cells) if _is_among(cells, self.settings.categorical) else read_variable(cells)

    def _read_comparable(self, cells: Cells) -> np.ndarray | pd.Categorical:
        values = self._read(cells)
        if isinstance(values, pd.Categorical) and len(values.categories) > min(
            MOST_LEVELS, max(5, len(values) / 3)
        ):
            what = (
                f"is not a number, and {len(values.categories)} different values are too many for a category"
            )
            raise cells.fault(int(np.argmax(values.codes >= 0)), what)
        return values

    def _read_target(self, cells: Cells) -> np.ndarray | pd.Categorical:
        """Numbers, or exactly two classes."""
        ordinal = _is_among(cells, self.settings.ordinal)
        values = read_numbers(cells, short_codes=True) if ordinal else self._read(cells)
        levels = pd.Series(values).dropna().unique()
        if len(levels) == 2:
            return read_categories(cells)
        first = int(np.argmax(pd.notna(values))) if len(values) else 0
        if len(levels) == 1:
            raise cells.fault(first, "is everybody's value, and a constant target cannot be predicted")
        if isinstance(values, pd.Categorical) and len(levels):
            raise cells.fault(
                first,
                f"is one of {len(levels)} categories ({some(values.categories, 5)}), but a target needs "
                f"numbers or two classes. Choose two with --include, or add --ordinal {cells.name} if they "
                "are numbers on a scale",
            )
        if looks_coded(pd.Series(values)) and not (ordinal or "Units" in cells.description):
            raise cells.fault(
                first,
                f"is one of only {len(levels)} whole numbers, which may be codes for categories. Choose two "
                f"with --include, or add --ordinal {cells.name} if they form a scale",
            )
        return values


def _is_among(cells: Cells, names: Sequence[str]) -> bool:
    return any(f":{name}".casefold().endswith(f":{cells.name}".casefold()) for name in names)


def _standard_sex(column: pd.Series) -> pd.Series:
    return column.astype(object).map(lambda v: _SEXES.get(str(v).casefold(), v)).astype("category")
