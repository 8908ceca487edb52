"""``python -m bidsapp`` is the ``neurolatent`` command."""

from bidsapp.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
