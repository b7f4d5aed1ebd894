"""Writes out the files that docs/python.md shows, to be type-checked and run."""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "python.md"


def extract(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for block in re.findall(r"```(?:python|yaml)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        name = re.match(r"# (\w+\.\w+)\n", block)
        assert name, f"this block does not begin with its file's name:\n{block}"
        (directory / name[1]).write_text(block, encoding="utf-8")


if __name__ == "__main__":
    extract(Path(sys.argv[1]))
