import json

import boutiques

from bidsapp.cli.boutiques import descriptor
from bidsapp.cli.parser import build_parser
from tests.support import ROOT

PATH = ROOT / "containers" / "boutiques.json"


def test_the_committed_descriptor_is_the_parsers_and_is_valid():
    assert json.loads(PATH.read_text()) == descriptor()
    boutiques.validate(str(PATH))  # Raises if it is not.


def test_a_command_built_from_the_descriptor_is_understood(tmp_path):
    invocation = {
        "bids_dir": "in",
        "output_dir": "out",
        "analysis_level": "group",
        "target": ["a", "b"],
        "n_folds": 5,
    }
    (tmp_path / "call.json").write_text(json.dumps(invocation))
    command = boutiques.execute("simulate", str(PATH), "-i", str(tmp_path / "call.json")).shell_command
    options = vars(build_parser().parse_args(command.split()[1:]))
    assert (options["people.target"], options["isn.n_folds"]) == (["a", "b"], 5)
