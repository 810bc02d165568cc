# @package _global_
question: What is gained and lost by hiding timeout_ms?
select: {slow: true} # the work that outlasts the default wait. `core` has none, and stays quick
hydra:
  sweeper:
    params:
      hide: none,timeout_ms
