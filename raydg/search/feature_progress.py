"""How far the features are, which runs wait for."""

import time

from raydg.wording import duration


class FeatureProgress:
    """Counts images, each view of one counting too. More become due as decoders are ready."""

    def __init__(self) -> None:
        self._due = self._done = 0
        self._started_at = 0.0

    def expect(self, images: int) -> None:
        if not self._due:
            self._started_at = time.monotonic()
        self._due += images

    def finish(self, images: int) -> None:
        self._done += images

    def line(self) -> str:
        """Empty when none are due."""
        if self._done == self._due:
            return ""
        line = f"Features of {self._done:,} of {self._due:,} images and views due so far"
        if self._done:
            left = (time.monotonic() - self._started_at) * (self._due / self._done - 1)
            line += f"; about {duration(left)} left for those"
        return line
