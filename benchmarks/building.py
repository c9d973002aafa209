"""The command line of the scripts that build models: FOLDER NAME..."""

import sys
from collections.abc import Callable
from pathlib import Path


def build_named(build: Callable[[Path, str], None], usage: str | None) -> None:
    if len(sys.argv) < 3:
        sys.exit(usage)
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:]:
        build(folder, name)
