"""`soffit db backup` and `soffit db restore`."""

from argparse import Namespace

from ..config.settings import Settings
from ..config.text import plural
from ..infra.backup.archive import Manifest
from ..infra.backup.restore import restore_backup
from ..infra.backup.save import save_backup
from .terminal import say, show_progress


def backup(arguments: Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        progress.stage("Backing up")
        manifest = save_backup(settings, arguments.file)
    say(f"Backed up {_contents(manifest)} to {arguments.file}")
    return 0


def restore(arguments: Namespace, settings: Settings) -> int:
    with show_progress() as progress:
        progress.stage("Restoring")
        manifest = restore_backup(settings, arguments.file)
    say(f"Restored {_contents(manifest)}, as of {manifest.made_at}")
    return 0


def _contents(manifest: Manifest) -> str:
    nouns = ("asset", "image", "defect", "review")
    stored = ", ".join(plural(manifest.rows.get(f"{noun}s", 0), noun) for noun in nouns)
    bundles = sum(name.endswith("/manifest.json") for name in manifest.bundle_files)
    return f"{stored} and {plural(bundles, 'bundle')}"
