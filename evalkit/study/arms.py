"""What a study compares: each variant on its server, under each driver, with the labels that the store uses."""

from dataclasses import dataclass, field
from functools import cached_property

from evalkit.drivers.model.settings import ModelSettings
from evalkit.sandbox.privacy import Privacy
from evalkit.servers.base import Server
from evalkit.servers.choose import server_for, server_settings
from evalkit.servers.variants import build_variants
from evalkit.study.spec import ArmSpec, StudySettings, StudySpec
from evalkit.support.components import shipped_preset
from evalkit.support.json_data import Json, leaves
from evalkit.variants.diff import Digests
from evalkit.variants.names import level
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant


@dataclass(eq=False)
class Subject:
    """A variant, with what preflight sees of it and what the study calls it."""

    variant: Variant
    server: Server
    spec: ArmSpec  # the first that has this variant
    label: str
    advertised: Presentation = field(init=False)  # by the server
    presentation: Presentation = field(init=False)  # after `overrides`
    version: str = field(init=False)

    @cached_property
    def digests(self) -> Digests:
        return Digests.of(self.presentation, self.variant.server_name, self.version)


@dataclass(eq=False)
class Arm:
    """A variant under one driver, model and client. Each of the three has a label, and parts that identify it."""

    subject: Subject
    spec: ArmSpec
    driver: str
    driver_parts: dict[str, str]
    model: str | None = None
    model_parts: dict[str, str] = field(default_factory=dict)
    client: str | None = None

    @property
    def key(self) -> dict[str, str | None]:
        return {"variant": self.subject.label, "driver": self.driver, "model": self.model, "client": self.client}

    @property
    def driven_by(self) -> str:
        return ", ".join(filter(None, [self.driver, self.model, self.client]))


def flat_settings(spec: StudySpec, arm: ArmSpec) -> Json:
    """One arm's settings with those of its run, laid out as in conf/."""
    driver = arm.driver
    return {
        **arm.model_dump(mode="json", exclude={"variant_name"}),
        "server": server_settings(arm.server, spec.folder).model_dump(mode="json"),
        "driver": {"_target_": driver.target, **driver.options} if driver.options else driver.name,
        **spec.model_dump(mode="json", include=set(StudySettings.model_fields)),
    }


def variants_of(spec: StudySpec) -> list[Variant]:
    """One for each arm."""
    return build_variants([(arm, server_settings(arm.server, spec.folder)) for arm in spec.arms], spec.folder)


def make_subjects(spec: StudySpec, privacy: Privacy) -> list[Subject]:
    """One for each arm. Arms with equal variants share theirs."""
    variants = variants_of(spec)
    distinct: dict[str, Subject] = {}
    for arm, variant in zip(spec.arms, variants, strict=True):
        if variant.fingerprint not in distinct:
            taken = any(other.label == variant.name for other in distinct.values())
            server = server_for(arm.server, variant, privacy, spec.folder)
            label = variant.revision_label if taken else variant.name
            distinct[variant.fingerprint] = Subject(variant, server, arm, label)
    return [distinct[variant.fingerprint] for variant in variants]


def make_arm(own: ArmSpec, subject: Subject, spec: StudySpec) -> Arm:
    arm = Arm(subject, own, *_driver_identity(own, spec))
    if own.model and own.driver_takes("model", spec.folder):
        arm.model, arm.model_parts = _model_identity(own.model, spec)
        arm.model_parts |= own.model.wire_parts(spec.folder)
    if own.driver_takes("client", spec.folder):
        arm.client = own.client.label
    return arm


def _driver_identity(own: ArmSpec, spec: StudySpec) -> tuple[str, dict[str, str]]:
    """Its label is its preset's name, with the options that tell it from the sweep's other drivers of that name."""
    for script in ("scripted", "replay"):  # the analysis knows scripts by these names, whatever a preset calls them
        if own.driver.target == shipped_preset("driver", script)["_target_"]:
            return script, {}
    options = leaves(own.driver.options)
    namesakes = [leaves(arm.driver.options) for arm in spec.arms if arm.driver.name == own.driver.name]
    varied = [key for key, value in options.items() if any(other.get(key) != value for other in namesakes)]
    label = " ".join([own.driver.name, *(f"{key}={level(options[key])}" for key in varied)])
    return label, {key: level(value) for key, value in options.items()} | own.driver.parts(spec.folder)


def _model_identity(model: ModelSettings, spec: StudySpec) -> tuple[str, dict[str, str]]:
    """Its label is its name, with whatever tells it from the sweep's other models of that name."""
    namesakes = [other for arm in spec.arms if (other := arm.model) and other.name == model.name]
    parts = model.parts()
    varied = [key for key in parts if any(other.parts().get(key) != parts[key] for other in namesakes)]
    if any(other.parts() == parts and other.endpoint != model.endpoint for other in namesakes):
        parts["base_url"] = model.endpoint  # two servers on one host
        varied.append("base_url")
    return " ".join([model.name, *(f"{key.removeprefix('settings.')}={parts[key]}" for key in varied)]), parts
