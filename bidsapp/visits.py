"""The unit of every per-person file and table."""

import re
from typing import NamedTuple

NO_SESSION = "n/a"
ID_COLUMNS = ["participant_id", "session_id"]


class Visit(NamedTuple):
    """One session of one person, written as in a table: ``sub-01`` and ``ses-a`` or ``n/a``."""

    participant_id: str
    session_id: str = NO_SESSION

    @classmethod
    def from_labels(cls, subject: str, session: str | None = None) -> "Visit":
        return cls(f"sub-{subject}", f"ses-{session}" if session else NO_SESSION)

    @property
    def parts(self) -> tuple[str, ...]:
        """The folders that hold this visit's files."""
        return (self.participant_id,) if self.session_id == NO_SESSION else tuple(self)

    def __str__(self) -> str:
        return "_".join(self.parts)


def natural_order(label: object) -> list[str | int]:
    """A sort key under which ``ses-2`` comes before ``ses-10``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(label)))]
