"""The methods paragraphs and their references, from the settings that ran."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from bidsapp.demc.verdict import ALPHA, MIN_STABILITY
from bidsapp.files import write_text
from bidsapp.outputs.names import dataset as names
from bidsapp.outputs.products import KINDS
from bidsapp.reports.pages import render
from bidsapp.reports.results import Result

_Reference = dict[str, Any]


class Methods(NamedTuple):
    paragraphs: list[str]
    references: list[str]


def write_citation(output_dir: Path, results: Sequence[Result]) -> Methods:
    known = tomllib.loads(files("bidsapp.reports").joinpath("templates/references.toml").read_text("utf-8"))
    cited: dict[str, _Reference] = {}

    def cite(key: str) -> str:
        return _in_text(cited.setdefault(key, known[key]))

    made = {(KINDS[kind], how) for result in results for kind, how in result.cohort["pipelines"].items()}
    text = render(
        "methods.txt",
        cite=cite,
        results=results,
        made=sorted(made),
        pipelines=[how for _, how in made],
        alpha=ALPHA,
        min_stability=MIN_STABILITY,
    )
    paragraphs = [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]
    references = [_in_list(cited[key]) for key in sorted(cited)]
    markdown = [
        *map(_as_markdown, paragraphs),
        "## References",
        "\n".join(f"- {line}" for line in references),
    ]
    write_text(output_dir / names.CITATION, "\n\n".join(markdown) + "\n")
    write_text(
        output_dir / names.BIBLIOGRAPHY, "\n".join(_as_bibtex(key, cited[key]) for key in sorted(cited))
    )
    return Methods(paragraphs, references)


def _in_text(reference: _Reference) -> str:
    families = [author.partition(",")[0] for author in reference["author"]]
    who = " and ".join(families) if len(families) < 3 else f"{families[0]} et al."
    return f"{who} {reference.get('year', '')}".strip()


def _in_list(reference: _Reference) -> str:
    authors = ", ".join(reference["author"]).replace("others", "et al.")
    year = f" ({reference['year']})." if "year" in reference else ""
    where = [
        str(reference[key])
        for key in ("journal", "booktitle", "school", "volume", "pages")
        if key in reference
    ]
    return f"{authors}{year} {reference['title']}." + (f" {', '.join(where)}." if where else "")


def _as_bibtex(key: str, reference: _Reference) -> str:
    fields = reference | {"author": " and ".join(reference["author"]), "title": f"{{{reference['title']}}}"}
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if name != "kind")
    return f"@{reference.get('kind', 'article')}{{{key},\n{lines}}}\n"


def _as_markdown(text: str) -> str:
    """Column names stay text: no tags, links or emphasis."""
    return re.sub(r"[\\`*\[\]]|<(?! )|(?<!\w)_", r"\\\g<0>", text)
