"""Joining the ids in a table to the dataset's participants and sessions."""

import re
from collections import defaultdict
from collections.abc import Iterable

from bidsapp.errors import DataError, some
from bidsapp.inputs.tables import Table
from bidsapp.inputs.values import MISSING, canonical
from bidsapp.visits import NO_SESSION, Visit


class Names:
    """The ids of one kind, ``sub`` or ``ses``, that other spellings are joined to."""

    def __init__(self, kind: str, known: Iterable[str] = ()) -> None:
        self.prefix = f"{kind}-"
        self.known: set[str] = set()
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self.add(known)

    def add(self, ids: Iterable[str]) -> None:
        for name in sorted(set(ids) - self.known):
            self.known.add(name)
            self._by_key[_key(name.removeprefix(self.prefix))].append(name)

    def join(self, written: Iterable[str], where: str) -> dict[str, str]:
        """The id that each spelling stands for; one that matches none becomes a new id.

        An exact label wins. Otherwise case, punctuation and leading zeros are ignored, and then all that
        precedes a last underscore and four or more digits, as in ``Caltech_0051456``.
        """
        labels = {text: self._label(text) for text in written}
        claimed = {self.prefix + label for label in labels.values()} & self.known
        joined = {}
        for text, label in labels.items():
            own = self.prefix + label
            number = re.search(r"_(\d{4,})$", label)
            matches = [own] if own in self.known else self._by_key.get(_key(label), [])
            matches = matches or (self._by_key.get(_key(number[1]), []) if number else [])
            if text == own:
                matches = [match for match in matches if match == own or match not in claimed]
            if len(matches) > 1:
                raise DataError(
                    f"{where}: the id {text!r} could be any of {some(matches)}. Write it in full."
                )
            joined[text] = matches[0] if matches else own
        return joined

    def _label(self, text: str) -> str:
        return canonical(re.sub(f"^{self.prefix[:3]}([-_ ]|(?=[0-9]))", "", text, flags=re.IGNORECASE))


def visits_of(table: Table, people: Names, sessions: Names, folder: str | None = None) -> list[Visit]:
    """Each row's visit.

    `folder` is the ``sub-`` or ``ses-`` folder that the table lies in, which stands in for that column.
    """
    n_rows, where = len(table.row_numbers), table.path.name
    if folder and folder.startswith("sub-"):
        persons = [folder] * n_rows
    else:
        assert table.person_column is not None
        persons = [text.strip().rstrip("/") for text in table.texts(table.person_column)]
    # FreeSurfer's subject folders are often named sub-01_ses-a.
    persons, _, suffixes = map(list, zip(*(text.partition("_ses-") for text in persons), strict=True))
    if table.session_column is not None:
        written = [text.strip() for text in table.texts(table.session_column)]
    else:
        written = [folder] * n_rows if folder and folder.startswith("ses-") else suffixes
    if blank := [n for n, text in zip(table.row_numbers, persons, strict=True) if text.lower() in MISSING]:
        raise DataError(f"{where}, row {some(blank)}: the participant's id is missing.")
    person_of = people.join(persons, where)
    if not folder and people.known and people.known.isdisjoint(person_of.values()):
        raise DataError(
            f"{where}: none of its ids ({some(person_of)}) matches a participant "
            f"({some(sorted(people.known))})."
        )
    session_of = sessions.join([text for text in written if text.lower() not in MISSING], where)
    visits = [
        Visit(person_of[p], session_of.get(s, NO_SESSION)) for p, s in zip(persons, written, strict=True)
    ]
    _refuse_repeats(table, visits)
    return visits


def _refuse_repeats(table: Table, visits: list[Visit]) -> None:
    rows = defaultdict(list)
    for visit, number in zip(visits, table.row_numbers, strict=True):
        rows[visit].append(number)
    if repeated := [f"{visit} (rows {some(numbers)})" for visit, numbers in rows.items() if len(numbers) > 1]:
        raise DataError(
            f"{table.path.name} has duplicate ids: {some(repeated)}. "
            "Keep one row each, or tell visits apart in a column session_id."
        )


def _key(label: str) -> str:
    return re.sub(r"[\W_]", "", label).casefold().lstrip("0")
