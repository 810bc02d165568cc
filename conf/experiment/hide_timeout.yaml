# @package _global_
question: What is gained and lost by hiding timeout_ms?
hydra:
  sweeper:
    params:
      hide: none,timeout_ms
