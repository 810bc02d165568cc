# A model reads the presentation and solves the task. It needs model=.
_target_: evalkit.drivers.model.driver.ModelDriver
