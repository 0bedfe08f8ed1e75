"""Which changes to a user's files outdate a result."""

import importlib

import pytest

from protox_ray.digest import digest_code

FILES = {
    "road.py": "import json, tyres\nfrom town import lights\ndef step():\n    import weather",
    "tyres.py": "import importlib\nimportlib.import_module('rubber')",
    "rubber.py": "",
    "weather.py": "from town.maps.hills import HEIGHT",
    "town/__init__.py": "",
    "town/lights.py": "from . import power\nimport road",
    "town/power.py": "",
    "town/maps/hills.py": "HEIGHT = 1",
    "town/unused.py": "",
    "notes.py": "",
    "track.csv": "1,2",
    "scenes/one.txt": "",
}


@pytest.mark.parametrize("installed", [False, True])
@pytest.mark.parametrize("changed", FILES)
def test_a_digest_changes_with_what_is_imported_or_named(tmp_path, monkeypatch, changed, installed):
    folder = tmp_path / ("site-packages" if installed else "project")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    importlib.invalidate_caches()
    arguments = {"track": "track.csv", "more": [{"scenes": folder / "scenes"}, "", ".", "a\0", 3]}
    before = digest_code(["road"], ["road"], arguments)
    (folder / changed).write_text(FILES[changed] + "\n# changed")
    unseen = {"notes.py", "town/unused.py"}
    if installed:  # only the package that the user named is looked into
        unseen |= {"rubber.py", "town/power.py", "town/maps/hills.py"}
    assert (digest_code(["road"], ["road"], arguments) == before) == (changed in unseen)
