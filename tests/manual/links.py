"""Checks that every link between the manual's pages leads somewhere.

    python3 tests/manual/links.py PAGE...

Links to the web are not followed.
"""

import re
import sys
from pathlib import Path


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page}: {link} leads nowhere"


if __name__ == "__main__":
    assert len(sys.argv) > 1, __doc__
    sys.exit("\n".join(line for page in sys.argv[1:] for line in broken_links(Path(page))) or 0)
