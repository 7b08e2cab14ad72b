"""How long work says where it is. This one says nothing; the command line draws a bar."""


class Progress:
    def stage(self, name: str, total: float | None = None) -> None:
        """A new part of the work begins."""

    def advance(self, amount: float) -> None:
        """May be called from any thread."""


class FileProgress:
    """Moves a bar that counts files by parts of one file, and by exactly one in all."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._left = progress, 1.0

    def __call__(self, share: float) -> None:
        share = min(share, self._left)
        self._left -= share
        self._progress.advance(share)

    def finish(self) -> None:
        self(self._left)
