"""From labelled cases to the model folder of a 2D detector."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from mamip.detection.view_finder import ViewSearch
from mamip.models.card import Model, ModelCard, Preprocessing, Thresholds
from mamip.models.compact.first_rechecker import FirstRechecker
from mamip.models.compact.rechecker import Rechecker
from mamip.models.weights import load_weights
from mamip.plumbing.files import digest
from mamip.plumbing.progress import say, track
from mamip.train.candidates import cache_candidates
from mamip.train.curves import History
from mamip.train.detector import Design, fit_detector
from mamip.train.export import export_rechecker
from mamip.train.loop import Schedule
from mamip.train.material import Material, Plan, publish, save_card
from mamip.train.rechecker import Patches, fit_rechecker
from mamip.train.tuning import tune, validate

_ROUNDS, _FINE_TUNING = ((4, 3e-3), (14, 3e-3)), (12, 5e-4)
"""The rechecker's epochs and learning rates."""
_PAIRS = 64
_MIN_CANDIDATES = 150
"""With fewer true or false candidates than this, a rechecker is not trained from scratch."""


def fit_model(material: Material, out: Path, plan: Plan, preprocessing: Preprocessing, design: Design) -> Model:
    """Train the detector, then the compact one's rechecker, then pick thresholds. After a kill, it goes on."""
    base = design.base
    work = material.work(
        out,
        plan,
        preprocessing,
        design.architecture,
        design.size,
        design.backbone,
        design.checkpoint,
        base and base.digest,
    )
    torch.manual_seed(plan.seed)
    trained = fit_detector(material, design, plan, preprocessing, work)
    history = {"detector": trained.history}
    card = ModelCard(
        name="",
        architecture=design.architecture,
        options=trained.options,
        preprocessing=preprocessing.model_copy(update={"tile": trained.tile}),
        training=material.training(base, trained.origin),
    )
    model = save_card(card, work)
    if design.architecture == "compact":
        model = _with_rechecker(material, model, plan, base, history)
    return finish(model, lambda: tune(model, material.validation), material, base, history, out)


def finish(
    model: Model,
    choose: Callable[[], Thresholds],
    material: Material,
    base: Model | None,
    history: dict[str, History],
    out: Path,
) -> Model:
    """Choose the thresholds, and publish the model, or the one it began as if that validates better."""
    say("Choosing thresholds on validation.")
    model = Model(model.folder, model.card.model_copy(update={"thresholds": choose()}))
    figures = {"before": validate(base, material.validation)} if base else {}
    figures["after"] = validate(model, material.validation)
    ranks = {name: (row["f1"], row["lesion_dice"]) for name, row in figures.items()}
    if base and ranks["after"] < ranks["before"]:
        say(
            f"Fine-tuning reached a validation F1 of {ranks['after'][0]:.3f}, no better than {ranks['before'][0]:.3f} "
            "before it. The model keeps the weights and thresholds that it began with."
        )
        model, figures["after"] = base, figures["before"]
    return publish(Model(model.folder, model.card.model_copy(update={"validation": figures})), material, history, out)


def _with_rechecker(
    material: Material, model: Model, plan: Plan, base: Model | None, history: dict[str, History]
) -> Model:
    """Two rounds: on the detector's hardest candidates, and then also on those that fool the first round's network.

    Fine-tuning has a network already, and so has the second round alone.
    """
    torch.manual_seed(plan.seed)
    fine_tuning = bool(base and base.card.recheck)
    version = (base if base and fine_tuning else model).card.format
    network = FirstRechecker() if version == 1 else Rechecker()
    rechecking = Model(model.folder, model.card.model_copy(update={"recheck": True, "format": version}))
    rounds = list(zip(material.recheck or (material.train, material.train), _ROUNDS))
    if base and fine_tuning:
        load_weights(network, base.folder, "rechecker")
        export_rechecker(network, model.folder)
        model, rounds = rechecking, [(material.train, _FINE_TUNING)]
    paths: list[Path] = []
    history["rechecker"] = []
    for number, (cases, (epochs, rate)) in enumerate(rounds, 1):
        search, key = ViewSearch(model), digest(model.folder.name, number)
        mined = [
            cache_candidates(case, search, key, material.cache)
            for case in track(cases + material.validation, "Mining candidates")
        ]
        paths += mined[: len(cases)]
        train, validation = Patches(paths, augment=True), Patches(mined[len(cases) :], augment=False)
        true = int(train.labels.sum())
        if not len(validation) or min(true, len(train) - true) < (1 if fine_tuning else _MIN_CANDIDATES):
            say(f"With {true} true and {len(train) - true} false candidates, the 3D rechecker is not trained.")
            del history["rechecker"]
            return model
        say(f"Training the 3D rechecker on {true} true and {len(train) - true} false candidates.")
        steps = plan.recheck_steps or plan.steps or int(np.clip(math.ceil(len(train) / _PAIRS), 10, 1000))
        schedule = Schedule(
            min(plan.epochs or epochs, epochs), steps, _PAIRS, rate, plan.patience, plan.seed + number - 1
        )
        done = len(history["rechecker"])
        for epoch in fit_rechecker(network, train, validation, schedule, model.folder / f"rechecker-{number}.ckpt"):
            history["rechecker"].append({**epoch, "epoch": done + epoch["epoch"]})
        export_rechecker(network, model.folder)
        model = rechecking
    return model
