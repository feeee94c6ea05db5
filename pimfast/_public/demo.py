"""The bundled example: a small database."""

from dataclasses import replace
from importlib import resources
from pathlib import Path

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.files import write_unnamed
from pimfast._io.types import StrPath
from pimfast._model.behaviour import BehaviourModel
from pimfast._public.learning import learn


def demo(folder: StrPath = "pimfast-demo") -> BehaviourModel:
    """Learn a small database from bundled traces of 30 runs on 1 to 5 simulated ranks.

    Args:
        folder: Where to save the model, as `database.json`. It is made if need be. If another
            file has that name, the model's gets a number.

    Returns:
        The model, whose parameters are `n_ranks`, `n_elements`, `e_op` and `b_data_on_dpus`.
    """
    place = Path(checked_path("folder", folder))
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be made ({error.strerror}); name another folder"
        ) from None
    example = resources.files("pimfast") / "_demo" / "database"
    with resources.as_file(example / "train.log.xz") as log:
        app = learn(log)
    return replace(app, own_file=write_unnamed(place / "database.json", app.save))
