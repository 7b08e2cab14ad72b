"""`soffit predict`."""

from argparse import Namespace
from collections import Counter

from ..config.grading import load_profile
from ..config.settings import Settings
from ..config.text import counts_text, first_lines
from ..models.bundles.registry import ModelRegistry
from ..models.inference.runtime import open_runtime
from ..schemas.values import Outcome, Overrides
from ..tasks.services.predict import Predictor, finding_lines, list_inputs
from .terminal import say, say_all, show_progress


def predict(arguments: Namespace, settings: Settings) -> int:
    inputs, profile = list_inputs(arguments.paths, arguments.out), load_profile(settings.profile)
    stated = Overrides(gsd_mm=arguments.gsd_mm, distance_m=arguments.distance_m)
    with show_progress() as progress:
        progress.stage("Loading the model")
        runtime = open_runtime(
            ModelRegistry(settings.home).to_scan_with(settings.bundle),
            settings.device,
            settings.cache,
            settings.cores,
            settings.exact,
        )
        predictor = Predictor(runtime, profile, stated, arguments.out, arguments.overlays)
        results = predictor.predict(inputs, progress)
    say(f"Files: {counts_text(Counter(each.outcome for each in results))}")
    failed = [f"{each.name}: {each.reason}" for each in results if each.outcome == Outcome.FAILED]
    say_all(first_lines(failed, "see not_scanned in findings.json"))
    say_all(finding_lines(results))
    say(f"Results: {arguments.out / 'findings.json'}")
    if arguments.overlays:
        say(f"Pictures: {arguments.out / 'overlays'}")
    return 1 if failed else 0
