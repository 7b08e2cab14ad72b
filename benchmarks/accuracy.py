"""Scores a bundle on the labelled sets, as `soffit evaluate` does, for docs/model.md.

Choose models and settings on `val`. Score `test` once for each release.
"""

import argparse
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from soffit.config.errors import SoffitError
from soffit.config.grading import Profile, load_profile
from soffit.config.progress import Progress
from soffit.config.settings import load_settings
from soffit.config.startup import tune_process

tune_process()  # As the command does, before the libraries start their threads.

from soffit.models.bundles.registry import ModelRegistry  # noqa: E402
from soffit.models.inference.runtime import Runtime, open_runtime  # noqa: E402
from soffit.tasks.workbench.evaluation.evaluator import Evaluator  # noqa: E402
from soffit.tasks.workbench.evaluation.report import write_json, write_report  # noqa: E402
from soffit.tasks.workbench.evaluation.sets import Reading, open_set  # noqa: E402
from soffit.tasks.workbench.evaluation.wording import measures  # noqa: E402


@dataclass(frozen=True)
class Options:
    """The options of `soffit evaluate` for one set."""

    rename: dict[str, str] = field(default_factory=dict)
    sound: bool = False
    gsd_mm: float | None = None
    material: str | None = None
    split: str | None = None  # For a set that has no `test`.
    also_with: str | None = None  # Gives the IoU again for the photos that outline this class.


SETS = {
    "bridge_frames": Options(),
    "surfaces": Options(sound=True, split="val"),
    "field_cracks": Options(gsd_mm=0.2, material="reinforced"),
    "uav_cracks": Options(),
    "tined_decks": Options(),
    "tunnel_lining": Options({"efflorescence": "leakage"}),
    "sdnet_walls": Options(),
    "bridge_damage": Options({"exposed_rebar": "spalling"}),
    "wall_condition": Options(),
    "spalling_rebar": Options({"exposed_rebar": "spalling"}, also_with="spalling"),
    "bridge_elements": Options(),
}


def score(
    folder: Path, split: str, options: Options, runtime: Runtime, profile: Profile, out: Path | None
) -> None:
    """Print one set's figures, and write its report and JSON in `out`."""
    manifest = runtime.bundle.manifest
    reading = Reading(split, options.rename, options.sound)
    images = open_set(folder, manifest.defect_classes, reading, manifest.role_classes("elements"))
    evaluator = Evaluator(runtime, profile, options.gsd_mm, options.material)
    evaluation = evaluator.evaluate(images, Progress())
    lines = measures(evaluation.figures)
    if name := options.also_with:
        scored = (case for case in images.cases if case.name not in evaluation.failed)
        cases = [case for case in scored if any(r.name == name for r in case.load().regions)]
        outlined = evaluator.evaluate(replace(images, cases=cases), Progress())
        lines[f"IoU where {name} is outlined"] = measures(outlined.figures)["IoU"]
    lines |= {f"Not scored, {name}": reason for name, reason in evaluation.failed.items()}
    print(f"{folder.name} ({images.split or 'all'})")
    print("\n".join(f"  {name}: {text}" for name, text in lines.items()), flush=True)
    if out:
        write_report(out / f"{folder.name}.html", evaluation)
        write_json(out / f"{folder.name}.json", evaluation)


def main() -> None:
    """Score each set that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("data", type=Path, help="a folder with one labelled set per subfolder")
    option("split", choices=("val", "test"))
    option("--only", nargs="+", choices=SETS, default=list(SETS), metavar="SET")
    option("--bundle", type=Path, metavar="DIR", help="not the bundle in use")
    option("--reports", type=Path, metavar="DIR", help="for each set's HTML report and JSON")
    option("--sound", type=Path, metavar="DIR", help="photos that show no defect")
    arguments = parser.parse_args()
    settings = load_settings(bundle=arguments.bundle)
    bundle = ModelRegistry(settings.home).in_use(settings.bundle)
    profile = load_profile(settings.profile)
    runtime = open_runtime(bundle, settings.device, settings.cache, settings.cores, settings.exact)
    print(f"Bundle: {bundle.id}")
    for name in arguments.only:
        folder, split = arguments.data / name, SETS[name].split or arguments.split
        if (folder / split).is_dir():
            score(folder, split, SETS[name], runtime, profile, arguments.reports)
        else:
            print(f"{name} has no {split}")
    if arguments.sound:
        sound = Options(sound=True)
        score(arguments.sound, arguments.split, sound, runtime, profile, arguments.reports)


if __name__ == "__main__":
    try:
        main()
    except SoffitError as error:
        sys.exit(str(error))
