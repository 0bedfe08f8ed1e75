import traceback

import pytest
from pyarrow import fs

from protox_ray import ProtoxError
from protox_ray.progress import log
from protox_ray.storage import Location


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    if request.param == "local":
        return Location.of(tmp_path) / "run"
    (tmp_path / "run" / "a").mkdir(parents=True)  # a real object store needs no folders
    return Location(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "run", "mock")


def test_files_are_written_listed_and_removed(folder):
    (folder / "a/b.gz").write(b"not compressed")
    (folder / "c").write(b"first")
    (folder / "c").write(b"second")
    assert (folder.files(), folder.children()) == (["a/b.gz", "c"], ["a", "c"])
    assert [(folder / name).read() for name in folder.files()] == [b"not compressed", b"second"]
    (folder / "a").delete()
    (folder / "never there").delete()
    assert folder.files() == ["c"]


def test_libraries_that_need_paths_see_the_same_files(folder):
    with folder.writing_locally() as path:
        (path / "events").write_bytes(b"curve")
    assert (folder / "events").read() == b"curve"
    with folder.reading_locally() as path:
        assert (path / "events").read_bytes() == b"curve"


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    file = Location.of(tmp_path) / "result.json"
    file.write(b"whole")
    with pytest.raises(ProtoxError, match=r"Can't write .*result\.json"):
        file.write(object())
    assert (file.read(), file.parent.files()) == (b"whole", ["result.json"])


def test_a_file_uri_and_a_relative_path_name_the_same_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Location.of("my run/") == Location.of((tmp_path / "my run").as_uri())


def test_an_unknown_scheme_is_refused():
    with pytest.raises(ProtoxError, match="Can't open tape://runs"):
        Location.of("tape://runs")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:secret@runs/a", "s3://runs/a"),
        ("s3://key:se/cr+et@runs/a?region=eu", "s3://runs/a?region=eu"),
        ("s3://key:se@cret@runs/a@b", "s3://runs/a@b"),
        ("Can't parse 's3://k:s@runs'. Or s3://k:s@b/c", "Can't parse 's3://runs'. Or s3://b/c"),
        ("abfs://runs@account/a?sv=1&sig=secret&sp=r", "abfs://runs@account/a?sv=1&sp=r"),
        ("abfs://runs@account/a?client_secret=secret", "abfs://runs@account/a"),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("gs://anonymous@runs/a", "gs://anonymous@runs/a"),
        ("module:name@2, key=1", "module:name@2, key=1"),
    ],
)
def test_no_error_and_no_line_of_the_log_shows_credentials(caplog, text, shown):
    log.warning("%s", text)
    assert caplog.messages == [shown] == [str(ProtoxError(text))]


def test_a_uri_that_cant_be_read_is_refused_without_its_credentials():
    with pytest.raises(ProtoxError, match="Can't open tape://runs/a b") as refusal:
        Location.of("tape://key:" + "hidden@runs/a b")
    assert "key:hidden" not in "".join(traceback.format_exception(refusal.value))
