"""The manual's table of settings: ``python -m bidsapp.settings.reference > docs/settings.md``."""

import json

from bidsapp.settings import Settings
from bidsapp.settings.loading import PAPER, sections


def settings_page() -> str:
    defaults = Settings().model_dump(mode="json")
    lines = ["# Settings", "", "Every key of a [settings file](usage.md#settings-files)."]
    for table, section in ({"": Settings} | sections()).items():
        lines += ["", f"## `[{table}]`" if table else "## Top level", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in section.model_fields.items():
            if table or key not in sections():
                default = defaults.get(table, defaults)[key]
                shown = "unset" if default is None else f"`{json.dumps(default)}`"
                if key in PAPER.get(table, {}):
                    shown += f"; paper: `{json.dumps(PAPER[table][key])}`"
                lines.append(f"| `{key}` | {shown} | {field.description} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(settings_page())
