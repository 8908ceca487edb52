"""The Boutiques descriptor: ``python -m bidsapp.cli.boutiques > containers/boutiques.json``."""

import argparse
import json
from typing import Any

from bidsapp import __version__
from bidsapp.cli.parser import build_parser
from bidsapp.outputs.names.dataset import GROUP_PAGE

_FILES = ("bids_dir", "bids_filter_file", "phenotypes", "apply", "config_file", "use_plugin")


def descriptor() -> dict[str, Any]:
    parser = build_parser()
    inputs = [_describe(action) for action in parser._actions if action.dest not in ("help", "version")]
    return {
        "name": parser.prog,
        "description": parser.description,
        "author": "The neurolatent developers",
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            {"id": "results", "name": "The derivatives dataset", "path-template": "[OUTPUT_DIR]"},
            {
                "id": "report",
                "name": "The group report",
                "path-template": f"[OUTPUT_DIR]/{GROUP_PAGE}",
                "optional": True,
            },
        ],
        "tags": {"domain": ["neuroinformatics", "mri", "fmri"], "application-type": "bids"},
    }


def _describe(action: argparse.Action) -> dict[str, Any]:
    name = action.dest.rpartition(".")[2]
    kind = "Flag" if action.nargs == 0 else "Number" if action.type in (int, float) else "String"
    entry = {
        "id": name,
        "name": name.replace("_", " "),
        "description": action.help,
        "type": "File" if name in _FILES else kind,
        "value-key": f"[{name.upper()}]",
        "optional": bool(action.option_strings),
        "command-line-flag": next(iter(action.option_strings), None),
        "list": action.nargs == "+" or None,
        "integer": action.type is int or None,
        "value-choices": action.choices,
    }
    return {key: value for key, value in entry.items() if value is not None}


if __name__ == "__main__":
    print(json.dumps(descriptor(), indent=2))
