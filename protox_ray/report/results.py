"""The stored files that a report is drawn from."""

import hashlib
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


def stamped(page: str, folder: Location) -> bytes:
    """A page with a last line that vouches for it, and ties it to the results that it shows."""
    content = page.encode()
    return content + f"<!-- {_hash((folder / RESULT_FILE).read())} {_hash(content)} -->\n".encode()


def has_own_page(folder: Location, *, current: bool = False) -> bool:
    """Whether the folder's page is as we drew it, and if asked, from its `current` results."""
    page = folder / PAGE_FILE
    content, mark, stamp = page.read().rpartition(b"<!-- ") if page.is_file() else (b"",) * 3
    of_results, _, of_page = stamp.decode(errors="replace").partition(" ")
    if not mark or of_page != f"{_hash(content)} -->\n":
        return False
    return not current or of_results == _hash((folder / RESULT_FILE).read())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
