"""What Hydra's users are used to either works or is refused."""

import pytest
import yaml

from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError


def write(project, name, text):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(text)


@pytest.mark.parametrize("options", ["--cfg", "--cfg job", "--cfg job --resolve", "-c job", "--cfg=job"])
def test_cfg_prints_each_combination_and_runs_nothing(cli, project, options):
    status, printed = cli(*options.split(), "hide=none,stdin")
    assert (status, [each["hide"] for each in yaml.safe_load_all(printed)]) == (0, [["none"], ["stdin"]])
    assert list(project.iterdir()) == []


def test_cfg_hydra_and_info_show_hydras_side(cli):
    (document,) = yaml.safe_load_all(cli("hydra/launcher=slurm", "--cfg", "hydra", "--resolve")[1])
    assert document["hydra"]["launcher"]["timeout_min"] == 60
    assert len(list(yaml.safe_load_all(cli("--cfg", "all")[1]))) == 2
    status, printed = cli("--info", "server=http", "server.url=http://127.0.0.1:1")
    assert (status, "server=http" in printed, "/conf\n" in printed) == (0, True, True)


@pytest.mark.parametrize("way", ["--config-dir more", "-cd more", "hydra.searchpath=[file://more]"])
def test_configs_are_found_in_another_folder(cli, project, way):
    write(project, "more/experiment/e.yaml", "defaults: [override /variant@variant: v]\nrepeats: 7")
    write(project, "more/variant/v.yaml", "hide: stdin")
    status, printed = cli(*way.split(), "+experiment=e", "--cfg")
    settings = yaml.safe_load(printed)
    assert (status, settings["repeats"], settings["variant"]["hide"]) == (0, 7, ["stdin"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hydra.run.dir=out", "results=DIR"),
        ("hydra.sweep.dir=out", "results=DIR"),
        ("hydra/launcher=slurm hydra.sweep.dir=out", "results=DIR"),
        ("+hydra.callbacks.log._target_=x.Y", "evalkit.Study"),
        ("hydra.job.chdir=true", "no effect"),
        ("hydra/job_logging=disabled", "no effect"),
        ("+hydra.job.env_set.A=1", "server.env"),
        ("hydra.mode=RUN", "always sweep"),
        ("--config-name mine", "+experiment=NAME"),
        ("--resolve", "goes with --cfg"),
        ("--config-dir gone", "no such folder"),
        ("hydra.searchpath=[pkg://gone]", "no such folder or package"),
    ],
)
def test_what_would_have_no_effect_is_refused(cli, project, arguments, message):
    status, printed = cli(*arguments.split())
    assert (status, message in printed, list(project.iterdir())) == (2, True, []), printed


@pytest.mark.parametrize("text", ["run: {dir: out}", "callbacks: {log: {_target_: x.Y}}", "sweep: {subdir: x}"])
def test_it_is_refused_in_an_experiment_too(project, text):
    write(project, "conf/experiment/e.yaml", f"hydra:\n  {text}")
    with pytest.raises(EvalkitError, match="no effect"):
        compose(["+experiment=e"])


def test_a_preset_extends_slurm(project):
    write(project, "conf/hydra/launcher/ours.yaml", "defaults: [slurm]\npartition: short")
    launcher = compose(["hydra/launcher=ours", "hydra.launcher.qos=low"]).spec.launcher
    assert launcher.target == "evalkit.launchers.slurm.SlurmLauncher"
    assert launcher.options.items() >= {"partition": "short", "qos": "low", "timeout_min": 60}.items()


def test_an_experiment_names_its_driver_and_the_command_line_overrides_it(project):
    write(project, "conf/experiment/e.yaml", "driver: replay")
    assert compose(["+experiment=e"]).spec.arms[0].driver.name == "replay"
    swept = compose(["+experiment=e", "driver=scripted,replay"]).spec.arms
    assert [arm.driver.name for arm in swept] == ["scripted", "replay"]


def test_a_server_preset_names_its_kind(project):
    write(project, "conf/server/ours.yaml", "kind: stdio\ncommand: [ours]")
    assert compose(["server=ours"]).spec.arms[0].server.target.endswith("StdioServer")


def test_a_secret_from_the_environment_never_enters_a_spec(project, monkeypatch):
    monkeypatch.setenv("GATEWAY", "sk-0123456789")
    monkeypatch.setenv("MY_TOKEN", "sk-9876543210")
    model = "provider: compatible\nname: ${oc.env:HOME}\nbase_url: http://127.0.0.1:1\n"
    write(project, "conf/model/m.yaml", model + "settings: {extra_body: {api_key: '${oc.env:GATEWAY}'}}")
    spec = compose(["driver=model", "model=m"]).spec
    assert spec.arms[0].model.settings == {"extra_body": {"api_key": "env:GATEWAY"}}
    assert "sk-" not in spec.to_json()
    write(project, "conf/hydra/launcher/l.yaml", "defaults: [slurm]\nsetup: ['export A=${oc.env:MY_TOKEN}']")
    write(project, "conf/experiment/e.yaml", "question: Is ${oc.env:MY_TOKEN} good?")
    for argument in ("hydra/launcher=l", "+experiment=e"):
        with pytest.raises(EvalkitError, match="cannot hold the secret in MY_TOKEN"):
            compose([argument])


def test_a_secret_does_not_enter_a_spec_through_another_setting(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "sk-9876543210")
    model = "provider: compatible\nname: m\nbase_url: http://127.0.0.1:1\n"
    write(project, "conf/model/m.yaml", model + "settings: {gates: ['${oc.env:MY_TOKEN}']}")
    write(project, "conf/experiment/e.yaml", "judge: ${model}\nquestion: Is ${model.settings.gates.0} good?")
    spec = compose(["driver=model", "model=m", "+experiment=e"]).spec
    assert spec.judge.settings == {"gates": ["env:MY_TOKEN"]}
    assert "sk-" not in spec.to_json()


def test_jobs_are_refused_without_a_launcher(cli, project):
    status, printed = cli("jobs=4")
    assert (status, "concurrency" in printed, list(project.iterdir())) == (2, True, [])
