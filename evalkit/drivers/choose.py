"""The driver that a job's settings ask for."""

from evalkit.config.settings import Settings
from evalkit.drivers.base import Driver
from evalkit.drivers.recordings import Recording
from evalkit.drivers.replay import RecordingReplayDriver, ScriptReplayDriver
from evalkit.drivers.scripted import ScriptedDriver


def driver_for(settings: Settings, recordings: dict[str, list[Recording]] | None) -> Driver:
    if settings.driver == "scripted":
        return ScriptedDriver()
    if settings.driver == "replay":
        return RecordingReplayDriver(recordings) if recordings else ScriptReplayDriver()
    from evalkit.drivers.model import ModelDriver

    assert settings.model
    return ModelDriver(settings.model, settings.client)
