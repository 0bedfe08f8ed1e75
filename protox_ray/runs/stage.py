"""A stage's files, and whether they still stand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from protox_ray.manifest import Manifest, hashes
from protox_ray.progress import log
from protox_ray.runs import replaced
from protox_ray.runs.fingerprint import Fingerprint
from protox_ray.storage import Location

# In place of a fingerprint: results that stand in only until a run has finished.
UNFINISHED = "interrupted"


@dataclass(frozen=True)
class Stage:
    """A folder's files are whole when its manifest, written last, says so.

    Attributes:
        made_from: What decides the results. Those with a mere label are made every time.
        derived: Whether the files only sum up others, and so aren't worth keeping once replaced.
        elsewhere: Other runs' folders, from which the same results may be copied.
    """

    folder: Location
    made_from: Fingerprint | str
    derived: bool = False
    elsewhere: Sequence[Location] = ()

    def is_done(self) -> bool:
        """Whether the folder holds these results. Those made earlier are copied in first."""
        manifest = Manifest.read(self.folder)
        if manifest and self._describes(manifest):
            if not (damaged := manifest.damaged(self.folder)):
                log.info("Keeping the finished results in %s", self.folder)
                return True
            log.warning("%s is missing or changed, so it is made again.", self.folder / damaged[0])
        elif manifest:
            log.info("The results in %s stay until the new ones are whole.", self.folder)
        return self._bring_back()

    def stands(self) -> bool:
        """Whether the folder holds these results, whole. Nothing is changed or said."""
        manifest = Manifest.read(self.folder)
        return bool(manifest and self._is_whole(manifest, self.folder))

    def commit(self, files: Mapping[str, bytes]) -> None:
        """Replace the folder's results. Earlier ones stay until all the new ones are on disk."""
        for name, content in files.items():
            (self.scratch / name).write(content)
        self.adopt(files)

    @property
    def scratch(self) -> Location:
        """Where files wait until the stage has all of them."""
        return self.folder / "_next"

    def adopt(self, names: Iterable[str], lookalikes: Iterable[str] = ()) -> None:
        """Move files from `scratch` into place. `lookalikes` would pass for more of them."""
        files = hashes(self.scratch, names)
        if isinstance(self.made_from, str):
            self._install(Manifest(self.made_from, files), lookalikes)
        else:
            self._install(self.made_from.manifest(files), lookalikes)

    def _describes(self, manifest: Manifest) -> bool:
        ours = self.made_from
        return isinstance(ours, Fingerprint) and ours.is_sure and ours.agrees_with(manifest)

    def _is_whole(self, manifest: Manifest, place: Location) -> bool:
        return self._describes(manifest) and not manifest.damaged(place)

    def _bring_back(self) -> bool:
        for place in (*replaced.kept_in(self.folder), *self.elsewhere):
            manifest = Manifest.readable(place)
            if manifest and self._is_whole(manifest, place):
                log.info("Keeping the finished results in %s, as a copy", place)
                for name in manifest.files:
                    (place / name).copy_to(self.scratch / name)
                self._install(manifest)
                return True
        return False

    def _install(self, manifest: Manifest, lookalikes: Iterable[str] = ()) -> None:
        folder, earlier = self.folder, Manifest.read(self.folder)
        listed = earlier.files if earlier else {}
        present = [n for n in {*listed, *manifest.files, *lookalikes} if (folder / n).is_file()]
        for name, digest in sorted(hashes(folder, present).items()):
            if digest not in (listed.get(name), manifest.files.get(name)):
                replaced.keep_edited(folder, name)
        if earlier:
            self._remove(earlier, is_lost=earlier.files != manifest.files)
        for name in manifest.files:
            (self.scratch / name).move_to(folder / name)
        self.scratch.delete()
        manifest.save(folder)

    def _remove(self, earlier: Manifest, is_lost: bool) -> None:
        if is_lost and not self.derived:
            place = replaced.set_aside(self.folder, earlier)
            log.warning("Replacing the results in %s. They are kept in %s", self.folder, place)
        else:
            replaced.discard(self.folder, earlier)
