# Sends recorded calls, or each task's first script, exactly as written.
_target_: evalkit.drivers.replay.ReplayDriver
