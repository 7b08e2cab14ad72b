"""Trains a whole bundle: rounds of the scan, each mined for the second look and the next round."""

import pickle
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ....config.progress import Progress
from ....config.settings import Settings
from ....models.bundles.bundle import LOOK_RANGES_FILE, Bundle, with_second_look
from ....models.inference.runtime import Runtime, open_runtime
from ....models.inference.tiling import Box
from ....models.training.checkpoint import keyed_file
from ....models.training.materials import fit_materials
from ....models.training.recipe import BundleRecipe, Round
from ....models.training.second_look import Mined, calibrated, fit_look
from ....models.training.segmentation.build import read_sets, train_round, with_thresholds
from ....models.training.segmentation.calibration import look_ranges
from ....models.training.segmentation.labels import Examples
from ....models.training.segmentation.teacher import with_pseudo_labels
from .mining import mine_plain, mine_varied

_REJECTED_LOG_ODDS = -1  # Below this, the second look agrees that a place shows no defect.


class BundleTraining:
    """Trains by a recipe. `work` holds checkpoints, drafts and mined places, to resume from."""

    def __init__(
        self, recipe: BundleRecipe, data: Path, work: Path, settings: Settings, progress: Progress
    ) -> None:
        self.recipe, self.work, self.settings, self.progress = recipe, work, settings, progress
        self.sets, self.val = (read_sets(recipe, data, split) for split in ("train", "val"))
        look = recipe.bundle.second_look
        self._look_ranges = look_ranges(look, self.sets, settings.cache) if look else b""

    def train(self, out: Path, start: Bundle | None = None) -> Bundle:
        """Write the bundle to `out`. `start` stands in for the first round."""
        recipe, work, progress = self.recipe, self.work, self.progress
        sets = with_pseudo_labels(recipe.teacher, self.sets, work, progress)
        draft = start or train_round(recipe, Round(recipe.plan), sets, None, work, progress)
        mined = self.mined(draft, seed=1)
        for number, each in enumerate(recipe.rounds, 2):
            round_sets = self.with_mistakes(sets, mined) if each.on_mistakes else sets
            draft = train_round(recipe, each, round_sets, draft, work, progress)
            if not each.heads:
                mined += self.mined(draft, seed=number)
        bundle = with_thresholds(draft, self.val, out, work, progress)
        if not mined:
            return bundle
        head, spec = fit_look(recipe.bundle, mined, work, progress)
        miner = self.miner(draft)
        head = calibrated(head, spec, mine_plain(miner, self.val, progress))
        if materials := recipe.bundle.role_classes("materials"):
            head = replace(head, materials=fit_materials(miner, sets, recipe.mined, progress))
            spec = replace(spec, materials=materials)
        (out / LOOK_RANGES_FILE).write_bytes(self._look_ranges)
        return with_second_look(out, bundle.manifest, head, spec)

    def with_mistakes(self, sets: Sequence[Examples], mined: Sequence[Mined]) -> list[Examples]:
        """Return the sets, with the places where a scan saw a defect that is not there.

        Labels leave defects out, so the second look must reject such a place too.
        """
        if not mined:
            return list(sets)
        head, spec = fit_look(self.recipe.bundle, mined, self.work, self.progress)
        places: list[dict[int, list[Box]]] = [defaultdict(list) for _ in sets]
        for each in mined:
            if each.source and each.evidence and each.evidence.defect_class in spec.classes:
                name = each.evidence.defect_class
                look = head.logits(each.features[None])[0, spec.classes.index(name)]
                if not each.truth[name][0] and look < _REJECTED_LOG_ODDS:
                    places[each.source[0]][each.source[1]].append(each.box)
        return [replace(each, mistakes=dict(own)) for each, own in zip(sets, places, strict=True)]

    def miner(self, draft: Bundle) -> Runtime:
        """Return a runtime in which a draft proposes as the finished bundle will."""
        wanted, own = self.recipe.bundle, draft.manifest
        assert wanted.second_look
        shared = (name for name in own.heads if name in wanted.heads)
        heads = {n: replace(own.heads[n], levels=wanted.heads[n].levels) for n in shared}
        spec = replace(wanted.second_look, classes=wanted.defect_classes)
        manifest = replace(own, heads=heads, levels=wanted.levels, second_look=spec)
        folder = self.work / f"mining-{draft.id}"
        shutil.copytree(draft.folder, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        (folder / LOOK_RANGES_FILE).write_bytes(self._look_ranges)
        settings, bundle = self.settings, Bundle(folder, manifest, folder.name)
        return open_runtime(bundle, settings.device, settings.cache, settings.cores)

    def mined(self, draft: Bundle, seed: int) -> list[Mined]:
        """Return what a draft proposes in the training sets, if a second look is to learn it."""
        if not self.recipe.bundle.second_look:
            return []
        file = keyed_file(self.work, draft.id, self.recipe, seed).with_suffix(".mined")
        if not file.exists():
            miner = self.miner(draft)
            mined = mine_varied(miner, self.sets, self.recipe.mined, seed, self.progress)
            file.with_suffix(".part").write_bytes(pickle.dumps(mined))
            file.with_suffix(".part").replace(file)
        return pickle.loads(file.read_bytes())
