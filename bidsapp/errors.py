"""Faults that the user can mend, each with its exit code from the BIDS execution specification."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MOST_PROBLEMS = 30


class NeurolatentError(Exception):
    """A fault whose message names its cause; the command shows it without a traceback."""

    exit_code = 1


class InvalidDatasetError(NeurolatentError):
    """The input is not a valid BIDS dataset."""

    exit_code = 16


class NoMatchError(NeurolatentError):
    """The labels and filters select nothing."""

    exit_code = 18


class UsageError(NeurolatentError, ValueError):
    """An option or setting is wrong."""

    exit_code = 64


class DataError(NeurolatentError, ValueError):
    """A file or array holds something that cannot be used."""

    exit_code = 65


class MissingInputError(NeurolatentError):
    """A file or folder that is needed does not exist."""

    exit_code = 66


class OutputError(NeurolatentError):
    """The output cannot be written."""

    exit_code = 73


class AbortError(NeurolatentError):
    """The run was interrupted, or lost a worker."""


def explain(error: BaseException) -> NeurolatentError:
    """Any exception as a fault that can be shown without its traceback."""
    if isinstance(error, NeurolatentError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return AbortError("Interrupted. The same command resumes the run.")
    if isinstance(error, MemoryError):
        return NeurolatentError("Out of memory. Give the job more, or lower --nprocs.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG):
        return OutputError(f"Cannot write {error.filename or 'a file'}: {error.strerror}.")
    if isinstance(error, OSError):
        return NeurolatentError(f"{error}.")
    return NeurolatentError(f"Unexpected {type(error).__name__}: {error}. Add -vv to see where.")


class Problems:
    """Collects faults, so that the user hears of all of them at once."""

    def __init__(self) -> None:
        self._found: dict[str, NeurolatentError] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Keep a fault raised in the block, and carry on after the block."""
        try:
            yield
        except NeurolatentError as error:
            self._found[str(error)] = error

    def raise_any(self) -> None:
        """Raise one error that holds every message, of the kind of the first."""
        if self._found:
            lines = dict.fromkeys(line for message in self._found for line in message.splitlines())
            shown = list(lines)[:_MOST_PROBLEMS]
            if len(lines) > _MOST_PROBLEMS:
                shown.append(f"There are {len(lines) - _MOST_PROBLEMS} more problems.")
            raise type(next(iter(self._found.values())))("\n".join(shown))


def some(items: Iterable[object], most: int = 3) -> str:
    """Name the first few items, and count the rest."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names closest to a mistyped one."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower):
        return f"Nearest: {', '.join(by_lower[match] for match in close)}."
    return f"Available: {some(by_lower.values(), 8) or 'none'}."
