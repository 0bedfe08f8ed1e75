"""The memory and the screen of an emulated console."""

from typing import Any

import gymnasium
import numpy as np

# Stands for the grey of a colour that hasn't been met. One that is truly so white is only looked
# up more often than it need be.
_UNKNOWN = 255


def ram_of(env: gymnasium.Env) -> np.ndarray | None:
    """A copy of the RAM: 128 bytes for Atari, 2,048 for the NES, and None for anything else."""
    console = env.unwrapped
    packages = {kind.__module__.partition(".")[0] for kind in type(console).__mro__}
    if "ale_py" in packages:
        return env.get_wrapper_attr("ale").getRAM()
    return np.array(env.get_wrapper_attr("ram")) if "nes_py" in packages else None


class AtariScreen:
    """An Atari's screen as the console holds it: a colour's number for each pixel.

    Little of it changes from one frame to the next, and only that is turned grey. The emulator
    doesn't give its palette, so each colour is looked up when it first appears.

    Attributes:
        numbers: (height, width), which each `read` updates in place.
        grey: What `getScreenGrayscale` would give, likewise.
        palette: Red, green and blue bytes for each number; black for those not yet met.
    """

    def __init__(self, console: Any) -> None:
        self._console = console
        self._greys = np.full(256, _UNKNOWN, np.uint8)
        self._colours = np.zeros((256, 3), np.uint8)
        self.numbers = console.getScreen()
        self._look_up_colours()
        self.grey = self._greys[self.numbers]
        # Eight pixels to a number, which makes comparing screens quick.
        self._words, self._grey_words, self._words_before = (
            screen.ravel().view(np.uint64)
            for screen in (self.numbers, self.grey, self.numbers.copy())
        )

    def read(self) -> None:
        self._console.getScreen(self.numbers)
        (changed,) = (self._words != self._words_before).nonzero()
        self._words_before[changed] = words = self._words[changed]
        numbers = words.view(np.uint8)
        greys = self._greys.take(numbers)
        if _UNKNOWN in greys.tobytes():
            self._look_up_colours()
            greys = self._greys.take(numbers)
        self._grey_words[changed] = greys.view(np.uint64)

    def _look_up_colours(self) -> None:
        self._greys[self.numbers] = self._console.getScreenGrayscale()
        self._colours[self.numbers] = self._console.getScreenRGB()
        self.palette = self._colours.tobytes()
