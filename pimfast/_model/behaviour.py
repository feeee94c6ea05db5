"""The behaviour model: an application's regions, and what training left open."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._errors import InputError, suggest
from pimfast._io.files import atomic_write
from pimfast._io.notes import Note, note
from pimfast._io.types import StrPath
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Region
from pimfast._model.saving import behaviour_text


@dataclass(frozen=True)
class BehaviourModel:
    """Which SDK calls an application makes for any workload. `pimfast.model` makes one.

    Attributes:
        notes: What training left uncertain, and which run would settle it. The worst is first.
    """

    regions: Mapping[str, Region]
    notes: tuple[Note, ...] = ()
    api: Api = DEFAULT_API
    evidence: Evidence | None = None
    # The files that it was made from, which nothing may write over. It may go back to `own_file`.
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    own_file: Path | None = field(default=None, compare=False)

    @property
    def confirmed(self) -> bool:
        """Whether every count, guard and size is exact, and has survived its checks."""
        return self.evidence is not None and self.evidence.confirmed

    @property
    def derived(self) -> bool:
        """Whether every count, guard and size came from the host's code, and the runs agreed."""
        return self.evidence is not None and self.evidence.derived

    def save(self, path: StrPath) -> None:
        """Write the model as JSON, for `pimfast.load`.

        Args:
            path: The file. A name that ends in .gz, .xz, .bz2 or .zst makes it compressed.
        """
        text = behaviour_text(self.api, self.regions, self.notes, self.evidence)
        atomic_write(path, text, (file for file in self.inputs if file != self.own_file))

    def __repr__(self) -> str:
        return f"<BehaviourModel of {', '.join(self.regions)}>"


def select_region(app: BehaviourModel, name: str | None) -> Region:
    """Return the named region, or the only one."""
    if name is None and len(app.regions) == 1:
        return next(iter(app.regions.values()))
    if name is None:
        raise InputError(f"the model has several regions; name one of {', '.join(app.regions)}")
    if not isinstance(name, str) or name not in app.regions:
        raise InputError(f"the model has no region {name!r}; {suggest(name, app.regions)}")
    return app.regions[name]


def without_kernels(app: BehaviourModel) -> BehaviourModel:
    """Return the model with the record that its runs skipped their kernels."""
    assert app.evidence
    evidence = replace(app.evidence, skipped_kernels=True)
    return replace(app, evidence=evidence, notes=(*app.notes, note("null device")))


def without_checks_of(app: BehaviourModel, place: str) -> BehaviourModel:
    """Return the model without what it said of a time that has since been replaced."""
    evidence = app.evidence and replace(
        app.evidence, time_checks=tuple(c for c in app.evidence.time_checks if c.place != place)
    )
    return replace(app, notes=tuple(n for n in app.notes if n.place != place), evidence=evidence)
