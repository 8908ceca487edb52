"""Ready-made modalities: tables with a row for each participant and a number in every other column."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.errors import DataError, Problems, some
from bidsapp.files import sidecar
from bidsapp.inputs.ids import visits_of
from bidsapp.inputs.phenotypes import Phenotypes
from bidsapp.inputs.tables import read_column_descriptions, read_table
from bidsapp.inputs.values import Cells, read_numbers
from bidsapp.visits import ID_COLUMNS, NO_SESSION, Visit, natural_order


def read_features(path: Path, phenotypes: Phenotypes) -> pd.DataFrame:
    """Floats indexed by participant_id and session_id. People who are new become known to `phenotypes`."""
    table = read_table(path)
    names = [table.header[column] for column in table.data_columns]
    if not names:
        raise DataError(f"{path.name} has no columns besides the ids.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{path.name} has more than one column named {some(repeated)}.")
    problems, descriptions = Problems(), read_column_descriptions(sidecar(path))
    visits: list[Visit] = []
    with problems.noting():
        visits = visits_of(table, phenotypes.people, phenotypes.sessions)
    values = np.empty((len(names), len(table.row_numbers)))
    for i, (name, column) in enumerate(zip(names, table.data_columns, strict=True)):
        cells = Cells(
            name,
            table.texts(column),
            lambda row: f"{path.name}, row {table.row_numbers[row]}",
            table,
            phenotypes.missing,
            descriptions.get(name.casefold(), {}),
        )
        with problems.noting():
            values[i] = read_numbers(cells)
    problems.raise_any()
    phenotypes.people.add(visit.participant_id for visit in visits)
    phenotypes.sessions.add({visit.session_id for visit in visits} - {NO_SESSION})
    index = pd.MultiIndex.from_tuples(visits, names=ID_COLUMNS)
    return pd.DataFrame(values.T, index, names, copy=False)


def assign_sessions(features: Mapping[str, pd.DataFrame], imaged: Iterable[Visit]) -> dict[str, pd.DataFrame]:
    """A row that names no session belongs to that person's first session in the other data."""
    visits = {*imaged, *(Visit(*ids) for frame in features.values() for ids in frame.index)}
    latest_first = sorted((v for v in visits if v.session_id != NO_SESSION), key=natural_order, reverse=True)
    first = {visit.participant_id: visit for visit in latest_first}
    assigned = {}
    for name, frame in features.items():
        ids = [first.get(p, (p, s)) if s == NO_SESSION else (p, s) for p, s in frame.index]
        assigned[name] = frame.set_axis(pd.MultiIndex.from_tuples(ids, names=ID_COLUMNS))
        if len(set(ids)) < len(ids):
            raise DataError(f"In the features {name}, someone has rows both with and without a session.")
    return assigned
