"""Writing files so that no half-written one ever has a final name."""

import filecmp
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from bidsapp.errors import DataError, MissingInputError, OutputError

_journal: ContextVar[Path | None] = ContextVar("journal", default=None)


@contextmanager
def journalled(journal: Path) -> Iterator[None]:
    """List in `journal` each file that `atomic` begins in the block, relative to the journal's folder."""
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden path with the same extension to write to, and rename it to `path` afterwards.

    A file whose content would not change keeps its date, so that steps which read it stay current.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if journal := _journal.get():
            with journal.open("a", encoding="utf-8") as stream:
                stream.writelines(f"{os.path.relpath(p, journal.parent)}\n" for p in (temporary, path))
        try:
            yield temporary
            if not (path.exists() and filecmp.cmp(temporary, path, shallow=False)):
                temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def sidecar(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")).with_suffix(".json")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: numpy values become plain ones, and NaN becomes null."""
    lenient = json.dumps(content, default=lambda value: value.tolist())
    plain = json.loads(lenient, parse_constant=lambda _: None)
    write_text(path, json.dumps(plain, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise MissingInputError(f"{path} does not exist.") from error
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from error
