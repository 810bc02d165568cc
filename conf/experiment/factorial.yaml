# @package _global_
question: How much do the languages, a hidden timeout and the description each matter?
hydra:
  sweeper:
    params:
      languages: "[python,sql],python"
      hide: none,timeout_ms
      description: generated,minimal
