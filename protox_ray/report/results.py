"""The stored files that a report is drawn from."""

import hashlib
import re
from typing import Any

from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.storage import Location

RESULT_FILE = "result.json"
RESULT_FORMAT = Format("protox-result", 1)

PAGE_FILE = "report.html"
TREE_DATA = "report/tree.json"
PROTOTYPE_DATA = "report/prototypes.json"
COMPARISON_DATA = "report/comparison.json"
REPORT_FORMAT = Format("protox-report", 1)


def read_result(folder: Location) -> dict[str, Any]:
    file = folder / RESULT_FILE
    if not file.is_file():
        raise ProtoxError(f"{folder} has no {RESULT_FILE}. Give the folder of a finished run.")
    return RESULT_FORMAT.loads(file.read(), str(file))


def has_page(folder: Location) -> bool:
    """Whether the folder has a page that we drew, from these results or from others."""
    page = folder / PAGE_FILE
    return page.is_file() and re.fullmatch(rb"<!-- \w{64} -->\n", page.read()[-74:]) is not None


def page_stamp(folder: Location) -> str:
    """The last line of a page, which ties it to the results that it was drawn from."""
    return f"<!-- {hashlib.sha256((folder / RESULT_FILE).read()).hexdigest()} -->\n"
