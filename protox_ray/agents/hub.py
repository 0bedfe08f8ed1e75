"""Agents on the Hugging Face Hub, as `hf://owner/repo/file`."""

import re
from pathlib import Path, PurePosixPath

from protox_ray.agents.onnx import external_data
from protox_ray.agents.zoo import is_statistics
from protox_ray.errors import ProtoxError, failing_as, require, suggest

_ADDRESS = re.compile(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)")
_SETTINGS = re.compile(r"config\.yml|args\.yml")


def download(address: str) -> Path:
    """Fetch the file, or folder, and what belongs beside it into the Hub's cache."""
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise ProtoxError(f"Can't read {address!r}: write it as hf://owner/repo/file.")
    require("huggingface_hub", "hub", address)
    import huggingface_hub

    repository, revision, name = match[1], match[2], match[3].rstrip("/")
    with failing_as(f"Can't fetch {address}"):
        info = huggingface_hub.HfApi().model_info(repository, revision=revision)
        files = [sibling.rfilename for sibling in info.siblings or ()]
        wanted = [file for file in files if file == name or file.startswith(f"{name}/")]
        if not wanted:
            raise ProtoxError(f"{repository} has no {name!r}. {suggest(name, files)}")
        for file in [*_companions(name, files), *wanted]:
            local = huggingface_hub.hf_hub_download(repository, file, revision=info.sha)
    return Path(local).parents[file.count("/")] / name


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
    return [str(path) for path in wanted] if name.endswith(".zip") else []
