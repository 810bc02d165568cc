"""Adding the arms that a spec leaves out: every variant for a new model, and the baseline for a new variant."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.study.earlier import EarlierRun
from evalkit.study.plan import variants_of
from evalkit.study.spec import StudySpec
from evalkit.support.components import load_target
from evalkit.support.json_data import Json
from evalkit.trial.arm import ArmSpec

_AGENT = {"driver", "model", "client"}


def with_the_studys_arms(spec: StudySpec, runs: Sequence[EarlierRun], variants: Sequence[Json]) -> StudySpec:
    if all(arm.model_fields_set and arm.model_fields_set <= _AGENT for arm in spec.arms):
        replaced = {label for run in runs for label in run.row["replaces"] or ()}
        ran = dict.fromkeys([runs[-1].row["baseline"], *(arm["variant"] for run in runs for arm in run.row["arms"])])
        stored = _stored_arms(runs, variants, spec.folder)
        arms = [_under(stored[label], arm) for label in ran if label in stored.keys() - replaced for arm in spec.arms]
        return spec.replace(arms=arms) if arms else spec

    baseline = [row for row in variants if row["variant"] == (spec.baseline or runs[-1].row["baseline"])]
    readers = [arm for arm in spec.arms if getattr(load_target(arm.driver.target, spec.folder), "reads_prose", True)]
    if not readers or any(variant.name == row["name"] for variant in variants_of(spec) for row in baseline):
        return spec
    added = [_under(own, arm) for own in _stored_arms(runs, baseline, spec.folder).values() for arm in readers]
    return spec.replace(arms=[*(arm for at, arm in enumerate(added) if arm not in added[:at]), *spec.arms])


def _stored_arms(runs: Sequence[EarlierRun], variants: Sequence[Json], folder: Path) -> dict[str, ArmSpec]:
    """The settings of each stored variant, by label. A variant whose texts or code have changed since is left out."""
    found: dict[str, ArmSpec] = {}
    for run in {run.row["spec"]: run for run in runs if run.folder == folder}.values():
        with suppress(EvalkitError):
            for arm, variant in zip(run.spec.arms, variants_of(run.spec), strict=True):
                found |= {row["variant"]: arm for row in variants if variant.as_stored_in(row)}
    return found


def _under(variant: ArmSpec, agent: ArmSpec) -> ArmSpec:
    own = variant.model_dump(exclude_unset=True, exclude=_AGENT)
    return ArmSpec.model_validate(own | agent.model_dump(exclude_unset=True, include=_AGENT))
