"""Agents on the Hugging Face Hub, as `hf://owner/repo/file`."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from protox_ray.agents.networks.onnx import external_data
from protox_ray.agents.sb3.zoo import is_statistics
from protox_ray.errors import ProtoxError, failing_as, require, suggest
from protox_ray.progress import log

TIMEOUT = 10

# The Hub's own "no": to these, a cached copy is no answer.
_REFUSALS = (401, 403, 404)
_ADDRESS = re.compile(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)")
_SETTINGS = re.compile(r"config\.yml|args\.yml")


def download(address: str) -> Path:
    """Fetch the file, or folder, and what belongs beside it into the Hub's cache.

    Where the Hub can't be reached, an earlier copy is used.
    """
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise ProtoxError(f"Can't read {address!r}: write it as hf://owner/repo/file.")
    require("huggingface_hub", "hub", address)
    import huggingface_hub

    repository, revision, name = match[1], match[2], match[3].rstrip("/")
    # The layout of the cache is part of the Hub library's documented interface.
    cache = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    with failing_as(f"Can't fetch {address}"):
        try:
            info = huggingface_hub.HfApi().model_info(
                repository, revision=revision, timeout=TIMEOUT
            )
        except Exception as error:
            if getattr(getattr(error, "response", None), "status_code", None) in _REFUSALS:
                raise
            with failing_as(f"Can't reach the Hub, and {address} isn't in its cache"):
                if (snapshot := _cached(cache, revision, name)) is None:
                    raise
            log.warning("Can't reach the Hub, so the copy in %s is used.", snapshot)
            return snapshot / name
        files = [sibling.rfilename for sibling in info.siblings or ()]
        wanted = [file for file in files if file == name or file.startswith(f"{name}/")]
        if not wanted:
            raise ProtoxError(f"{repository} has no {name!r}. {suggest(name, files)}")
        # An agent comes last, so that an interrupted download never leaves it without statistics.
        wanted.sort(key=lambda file: file.endswith(".zip"))
        for file in [*_companions(name, files), *wanted]:
            local = huggingface_hub.hf_hub_download(repository, file, revision=info.sha)
    _note_commit(cache / "refs" / (revision or "main"), str(info.sha))
    return Path(local).parents[file.count("/")] / name


def _note_commit(reference: Path, commit: str) -> None:
    """We fetch by commit, so the library doesn't record what the branch or tag stood for."""
    if reference.name != commit:
        with suppress(OSError):  # a cache may be read-only
            reference.parent.mkdir(exist_ok=True)
            reference.write_text(commit)


def _cached(cache: Path, revision: str | None, name: str) -> Path | None:
    """The snapshot that has `name` at this revision. With none named, the last one fetched."""
    reference = cache / "refs" / (revision or "main")
    commit = reference.read_text().strip() if reference.is_file() else revision
    having = [folder for folder in cache.glob("snapshots/*") if (folder / name).exists()]
    exact = [folder for folder in having if folder.name == commit]
    usable = exact or ([] if revision else having)
    return max(usable, key=lambda folder: (folder / name).lstat().st_mtime, default=None)


def _companions(name: str, files: list[str]) -> list[str]:
    """The files that a loader would look at, were the whole repository at hand."""
    folder = PurePosixPath(name).parent
    if name.endswith(".onnx"):
        return [file for file in files if file in external_data(name)]
    near = [path for path in map(PurePosixPath, files) if folder in path.parents[:2]]
    wanted = [path for path in near if _SETTINGS.fullmatch(path.name) or is_statistics(path.name)]
    if any(path.parent == folder and is_statistics(path.name) for path in near):
        # Whether those statistics are this agent's depends on what other agents lie there.
        wanted += [path for path in near if path.parent == folder and path.suffix == ".zip"]
    others = [str(path) for path in wanted if str(path) != name]
    return others if name.endswith(".zip") else []
