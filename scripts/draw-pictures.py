"""Runs the code of the manual's pages, and keeps in docs/images each picture that a page both saves and shows.

Usage: python scripts/draw-pictures.py [PAGE.md ...]
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"


def draw(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    pictures = [name for name in re.findall(r'savefig\("(.*?)"', text) if f"(images/{name})" in text]
    if not pictures:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(DOCS.parent / "examples", "examples")  # a guide reads its table from there
        exec("".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)), {})
        for name in pictures:
            with Image.open(name) as image:  # a palette makes the file smaller
                image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
                    DOCS / "images" / name, optimize=True
                )
            print(f"wrote docs/images/{name}")


if __name__ == "__main__":
    matplotlib.use("agg")
    for page in map(Path, sys.argv[1:] or sorted(DOCS.glob("*.md"))):
        draw(page)
