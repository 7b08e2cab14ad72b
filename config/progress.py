"""Progress reports from long work."""


class Progress:
    """Receives progress and shows nothing. The command line's subclass draws a bar."""

    def stage(self, name: str, total: float | None = None) -> None:
        """Begin a new part of the work, of `total` units if that is known."""

    def advance(self, amount: float) -> None:
        """Count `amount` more units as done. Any thread may call it."""


class FileProgress:
    """Advances a count of files by shares of one file, which add up to exactly one."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._left = 1.0

    def __call__(self, share: float) -> None:
        share = min(share, self._left)
        self._left -= share
        self._progress.advance(share)

    def finish(self) -> None:
        """Count what is left of the file as done."""
        self(self._left)
