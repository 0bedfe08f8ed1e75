"""`protox report`, and keeping a folder's page in step with its results."""

from protox_ray.report.results import PAGE_FILE, has_own_page, stamped
from protox_ray.runs.replaced import keep_edited
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def draw_report(folder: Place) -> str:
    """Draw `report.html` again from a run's stored data, and give its path."""
    return str(_draw(Location.of(folder)))


def ensure_report(folder: Location) -> None:
    """Draw the page, unless the one there was drawn from these results and is whole."""
    if not has_own_page(folder, current=True):
        _draw(folder)


def _draw(folder: Location) -> Location:
    from protox_ray.report.page import render

    file, page = folder / PAGE_FILE, stamped(render(folder), folder)
    if file.is_file() and not has_own_page(folder):
        keep_edited(folder, PAGE_FILE)
    file.write(page)
    return file
