"""A teacher: small heads on a frozen vision transformer, far too slow to scan with.

It learns from the same labels, then turns boxes into outlines and fills in what a set leaves out.
The trunk also learns to imitate its features, which say far more about a picture than a label does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset

from ....config.progress import Progress
from ...architectures.layers import convolution, separable
from ...architectures.network import best_device, probabilities
from ...architectures.trunk import Trunk, timm_model
from ...bundles.manifest import HeadSpec, Role
from ..checkpoint import keyed_file
from ..precision import reduced_precision
from ..recipe import Teacher
from ..trainer import TrainingTask, fit
from . import labels
from .labels import Example, Examples
from .losses import head_loss

_TOKENS = 20  # Every image's tokens are resampled to a square of this side,
_CELLS = 2 * _TOKENS  # and its labels to this.
_HINT_CHANNELS = 96


@dataclass(frozen=True)
class Opinion:
    chances: dict[str, np.ndarray]  # By class of defect.
    hints: np.ndarray
    surface: dict[Role, np.ndarray] = field(default_factory=dict)  # Marks, where it is sure.


def token_files(
    model: str, sets: Sequence[Examples], work: Path, progress: Progress
) -> list[list[Path]]:
    """The transformer's view of each image, from a middle layer and the last, kept on disk."""
    network = timm_model(model, pretrained=True, dynamic_img_size=True).to(best_device()).eval()
    mean, std = (255 * np.array(network.pretrained_cfg[key], np.float32) for key in ("mean", "std"))
    token_px, depth = network.patch_embed.patch_size[0], len(network.blocks)
    progress.stage("Showing the images to the teacher", sum(len(each.images) for each in sets))

    def token_file(examples: Examples, index: int) -> Path:
        rgb, side_px = examples.images[index].load().rgb, examples.about.teacher_px
        file = keyed_file(work, model, side_px, rgb.tobytes())
        if not file.exists():
            size = np.array(rgb.shape[1::-1]) * side_px / (rgb.size / 3) ** 0.5
            size = token_px * np.maximum(np.rint(size / token_px), 1).astype(int)
            small = (cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA) - mean) / std
            pixels = torch.from_numpy(small).permute(2, 0, 1)[None].to(best_device())
            with torch.inference_mode(), reduced_precision(network, best_device()):
                layers = [depth * 2 // 3 - 1, depth - 1]
                maps = network.forward_intermediates(
                    pixels, layers, norm=True, intermediates_only=True
                )
            tokens = functional.interpolate(torch.cat(maps, 1).float(), _TOKENS, mode="bilinear")
            save_file({"tokens": tokens[0].half().contiguous()}, file.with_suffix(".part"))
            file.with_suffix(".part").replace(file)
        progress.advance(1)
        return file

    return [[token_file(each, index) for index in range(len(each.images))] for each in sets]


class Reader(nn.Module):
    """Reads tokens into each head's logits."""

    def __init__(self, channels: int, specs: dict[str, HeadSpec]) -> None:
        super().__init__()
        self.specs = {name: replace(spec, stride_px=1) for name, spec in specs.items()}
        self.local = nn.Sequential(nn.Dropout2d(0.2), convolution(channels, 160, 1))
        self.whole = nn.Conv2d(160, 160, 1)
        self.mix = nn.Sequential(separable(160), nn.Dropout2d(0.1))
        self.heads = nn.ModuleList(nn.Conv2d(320, len(s.classes), 1) for s in specs.values())

    def forward(self, files: Sequence[Path]) -> dict[str, Tensor]:
        tokens = torch.stack([load_file(file)["tokens"] for file in files])
        local = self.local(tokens.to(best_device()).float())
        both = torch.cat([local, self.mix(local + self.whole(local.mean((2, 3), keepdim=True)))], 1)
        return {
            name: functional.interpolate(head(both), _CELLS, mode="bilinear")
            for name, head in zip(self.specs, self.heads, strict=True)
        }


def _coarse(example: Example) -> Example:
    shrink = partial(cv2.resize, dsize=(_CELLS, _CELLS), interpolation=cv2.INTER_NEAREST_EXACT)
    marks = {name: shrink(plane) for name, plane in example.marks.items()}
    return Example(np.empty(0), marks, {r: shrink(plane) for r, plane in example.surface.items()})


class _Batches(Dataset[list[tuple[Path, Example]]]):
    def __init__(self, teacher: Teacher, sets: Sequence[Examples], files: list[list[Path]]) -> None:
        self.teacher = teacher
        self.pairs = [
            (file, _coarse(examples.read(index)))
            for examples, of_set in zip(sets, files, strict=True)
            for index, file in enumerate(of_set)
        ]
        self.chances = np.concatenate([each.about.share * each.chances for each in sets])

    def __getitem__(self, index: int) -> list[tuple[Path, Example]]:
        rng, chances = np.random.default_rng([self.teacher.plan.seed, index]), self.chances
        drawn = rng.choice(len(chances), self.teacher.batch, p=chances / chances.sum())
        return [self.pairs[each] for each in drawn]


def fit_reader(
    teacher: Teacher,
    sets: Sequence[Examples],
    files: list[list[Path]],
    work: Path,
    progress: Progress,
) -> Reader:
    torch.manual_seed(teacher.plan.seed)
    specs = {name: spec for name, spec in sets[0].manifest.heads.items() if spec.kind == "area"}
    reader = Reader(len(load_file(files[0][0])["tokens"]), specs).to(best_device())

    def losses(batch: list[tuple[Path, Example]]) -> dict[str, Tensor]:
        logits, examples = reader([file for file, _ in batch]), [each for _, each in batch]
        return {
            name: head_loss(spec, logits[name], examples) for name, spec in reader.specs.items()
        }

    lesson = TrainingTask(reader, _Batches(teacher, sets, files), losses, slow_batches=False)
    file = keyed_file(work, teacher, specs, [each.about for each in sets], files)
    fit(lesson, teacher.plan, file, progress, "Training the teacher")
    return reader


def taught(
    teacher: Teacher | None, sets: Sequence[Examples], work: Path, progress: Progress
) -> list[Examples]:
    """The same sets, with the teacher's labels added in those that it sees."""
    seen = [each for each in sets if each.about.teacher_px]
    if not (teacher and seen):
        return list(sets)
    files = token_files(teacher.model, seen, work / "tokens", progress)
    reader = fit_reader(teacher, seen, files, work, progress)

    mean, axes = _main_axes([file for of_set in files for file in of_set[::16]])

    @torch.inference_mode()
    def opinion(file: Path) -> Opinion:
        chances, surface = {}, {}
        for head, logits in reader([file]).items():
            spec = reader.specs[head]
            planes = probabilities(spec, logits)[0].cpu().numpy()
            if spec.role in labels.SURFACE_ROLES:
                surface[spec.role] = _sure_surface(planes, named=spec.role == "materials")
            else:
                chances |= dict(zip(spec.classes, planes, strict=True))
        return Opinion(chances, ((_tokens(file) - mean) @ axes).half().numpy(), surface)

    opinions = {s.folder: list(map(opinion, of_set)) for s, of_set in zip(seen, files, strict=True)}
    return [
        replace(each, amend=partial(amend, opinions[each.folder]))
        if each.folder in opinions
        else each
        for each in sets
    ]


def _sure_surface(planes: np.ndarray, named: bool) -> np.ndarray:
    """Marks from the chances of each element or material. Unless `named`, only background's."""
    chances = cv2.resize(planes.transpose(1, 2, 0), None, None, 3, 3)
    marks = np.full(chances.shape[:2], labels.UNNAMED, np.uint8)
    marks[chances[..., labels.BACKGROUND] < 0.1] = labels.STRUCTURE
    best = chances.argmax(2)
    sure = (chances.max(2) > 0.9) & (named | (best == labels.BACKGROUND))
    marks[sure] = best[sure]
    return marks


def _tokens(file: Path) -> Tensor:
    return load_file(file)["tokens"].permute(1, 2, 0).float()


def _main_axes(files: Sequence[Path]) -> tuple[Tensor, Tensor]:
    """Principal components, half whitened so that the first few do not drown the rest."""
    tokens = torch.cat([_tokens(file)[1::3, 1::3].flatten(0, 1) for file in files])
    variances, axes = torch.linalg.eigh(tokens.T.cov())
    return tokens.mean(0), (axes / variances.clamp(min=1e-3) ** 0.25)[:, -_HINT_CHANNELS:]


class Imitation(nn.Module):
    """The loss for a trunk whose features do not hold the teacher's. It is not shipped."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.deep = nn.Conv2d(trunk.channels["backbone"], _HINT_CHANNELS, 1)
        self.fine = nn.Conv2d(trunk.channels["p16"], _HINT_CHANNELS, 1)

    def forward(self, features: dict[str, Tensor], crops: list[Example]) -> Tensor:
        deep = functional.interpolate(
            self.deep(features["backbone"].float()), None, 2.0, "bilinear"
        )
        guess = (deep + self.fine(features["p16"].float())).permute(0, 2, 3, 1)
        none = np.zeros(guess.shape[1:], np.float32)
        hints = np.stack([none if crop.hints is None else crop.hints for crop in crops])
        wanted = torch.from_numpy(hints).to(guess.device)
        return 4 * ((1 - functional.cosine_similarity(guess, wanted, 3)) * wanted.any(3)).mean()


def amend(opinions: Sequence[Opinion], index: int, example: Example) -> Example:
    """Outlines, and what a set says is absent, outrank the teacher."""
    opinion, size = opinions[index].chances, example.surface["elements"].shape[::-1]
    for name in example.marks.keys() & opinion.keys():
        marks = example.marks[name]
        if (marks == labels.ABSENT).all():
            continue
        chance = cv2.resize(opinion[name], size)
        boxed, open_ = marks >= labels.LIKELY_PRESENT, marks == labels.UNKNOWN
        unmarked = open_ | (marks == labels.LIKELY_ABSENT)
        if boxed.any() and (peak := chance[boxed].max()) > 0.3:  # Else it does not see the defect.
            marks[boxed] = labels.UNKNOWN
            marks[boxed & (chance > 0.55 * peak)] = labels.PRESENT
            marks[boxed & (chance < 0.25 * peak)] = labels.LIKELY_ABSENT
        marks[unmarked & (chance > 0.3)] = labels.UNKNOWN
        marks[unmarked & (chance > 0.7)] = labels.LIKELY_PRESENT
        marks[open_ & (chance < 0.1)] = labels.LIKELY_ABSENT
    for role, said in opinions[index].surface.items():
        own = example.surface[role]
        said = cv2.resize(said, size, interpolation=cv2.INTER_NEAREST_EXACT)
        which = (own == labels.STRUCTURE) & (said != labels.BACKGROUND) & (said != labels.UNNAMED)
        np.copyto(own, said, where=which | (own == labels.UNNAMED))
    return replace(example, hints=opinions[index].hints)
