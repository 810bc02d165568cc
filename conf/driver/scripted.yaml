# Runs each task's first script that fits the advertised schema.
_target_: evalkit.drivers.scripted.ScriptedDriver
