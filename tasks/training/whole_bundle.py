"""Trains a whole bundle: rounds of the scan, each mined for the second look and the next round."""

import pickle
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...config.progress import Progress
from ...config.settings import Settings
from ...models.bundle import Bundle, with_second_look
from ...models.runtimes import Runtime, open_runtime
from ...models.training.checkpoint import keyed_file
from ...models.training.masks.build import read_sets, train_round, with_thresholds
from ...models.training.masks.labels import Examples
from ...models.training.masks.teacher import taught
from ...models.training.recipe import BundleRecipe
from ...models.training.second_look import Mined, calibrated, fit_look
from ...models.windows import Box
from .mining import mine_plain, mine_varied


@dataclass(frozen=True)
class BundleTraining:
    recipe: BundleRecipe
    data: Path
    work: Path  # For checkpoints, drafts and what was mined.
    settings: Settings
    progress: Progress

    def train(self, out: Path, start: Bundle | None = None) -> Bundle:
        """Write the bundle to `out`. `start` stands in for the first round."""
        recipe, work, progress = self.recipe, self.work, self.progress
        train, val = (read_sets(recipe, self.data, split) for split in ("train", "val"))
        sets = taught(recipe.teacher, train, work, progress)
        draft = start or train_round(recipe, recipe.plan, sets, None, work, progress)
        mined = [self._mined(draft, train, 1)]
        for each in recipe.rounds:
            lessons = self.with_mistakes(sets, mined) if each.on_mistakes else sets
            draft = train_round(recipe, each.plan, lessons, draft, work, progress)
            mined.append(self._mined(draft, train, len(mined) + 1))
        bundle = with_thresholds(draft, val, out, work, progress)
        if not recipe.bundle.second_look:
            return bundle
        head, spec = fit_look(recipe.bundle, [m for part in mined for m in part], work, progress)
        head = calibrated(head, spec, mine_plain(self.miner(draft), val, progress))
        return with_second_look(out, bundle.manifest, head, spec)

    def with_mistakes(self, sets: Sequence[Examples], mined: list[list[Mined]]) -> list[Examples]:
        """Return the sets, with the places where a scan saw a defect that is not there.

        Labels leave defects out, so the second look must reject such a place too.
        """
        if not (every := [each for part in mined for each in part]):
            return list(sets)
        head, spec = fit_look(self.recipe.bundle, every, self.work, self.progress)
        places: list[dict[int, list[Box]]] = [defaultdict(list) for _ in sets]
        for each in every:
            if each.source and each.evidence and each.evidence.defect_class in spec.classes:
                name = each.evidence.defect_class
                look = head.logits(each.features[None])[0, spec.classes.index(name)]
                if not each.truth[name][0] and look < -1:
                    places[each.source[0]][each.source[1]].append(each.box)
        return [replace(each, mistakes=dict(own)) for each, own in zip(sets, places, strict=True)]

    def miner(self, draft: Bundle) -> Runtime:
        """Return a runtime in which a draft proposes as the finished bundle will."""
        wanted, own = self.recipe.bundle, draft.manifest
        assert wanted.second_look
        heads = {
            n: replace(h, levels=wanted.heads[n].levels)
            for n, h in own.heads.items()
            if n in wanted.heads
        }
        spec = replace(wanted.second_look, classes=wanted.defect_classes)
        manifest = replace(own, heads=heads, levels=wanted.levels, second_look=spec)
        settings, bundle = self.settings, Bundle(draft.folder, manifest, f"{draft.id}-mining")
        return open_runtime(bundle, settings.device, settings.cache, settings.cores)

    def _mined(self, draft: Bundle, sets: Sequence[Examples], seed: int) -> list[Mined]:
        if not self.recipe.bundle.second_look:
            return []
        file = keyed_file(self.work, draft.id, self.recipe, seed).with_suffix(".mined")
        if not file.exists():
            mined = mine_varied(self.miner(draft), sets, self.recipe.mined, seed, self.progress)
            (part := file.with_suffix(".part")).write_bytes(pickle.dumps(mined))
            part.replace(file)
        return pickle.loads(file.read_bytes())
