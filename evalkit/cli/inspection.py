"""Hydra's `--cfg` and `--info`: what a command line composes to, and from where."""

import yaml
from omegaconf import OmegaConf

from evalkit.config.sweep import Sweep
from evalkit.study.arms import flat_settings
from evalkit.terminal import say


def print_config(sweep: Sweep, part: str, *, resolve: bool) -> None:
    """A YAML document for each combination's settings, which are always resolved, and one for Hydra's own."""
    documents = []
    if part in ("hydra", "all"):
        hydra = sweep.config.copy().hydra
        hydra.job.num, hydra.runtime.output_dir = 0, ""  # known only within a job, and others refer to them
        documents.append({"hydra": OmegaConf.to_container(hydra, resolve=resolve, enum_to_str=True)})
    if part in ("job", "all"):
        store = {"results": sweep.results, "study": sweep.study}
        documents += [flat_settings(sweep.spec, arm) | store for arm in sweep.spec.arms]
    say(yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True).rstrip("\n"))


def print_info(sweep: Sweep, part: str) -> None:
    if part in ("searchpath", "all"):
        say("Configs are searched for in:", style="bold")
        for source in sweep.loader.get_sources():
            say(f"  {source.path if source.provider == 'evalkit' else source.full_path()}")
    if part in ("defaults", "all"):
        say("Chosen, before any sweep:", style="bold")
        for group, choice in sorted(sweep.config.hydra.runtime.choices.items()):
            if choice is not None:
                say(f"  {group}={choice}")
