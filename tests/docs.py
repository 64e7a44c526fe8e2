"""The pages under docs/, for tests that run their examples. A page's name is its path there, without `.md`."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = sorted(str(path.relative_to(DOCS).with_suffix("")) for path in DOCS.rglob("*.md"))


def page(name):
    return (DOCS / f"{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def links(path):
    """Yield the file and the anchor, which may be empty, of each link on a page that stays inside the project."""
    for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", path.read_text()):
        yield (path.parent / name).resolve() if name else path, anchor
