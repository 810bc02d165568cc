# @package _global_
question: How different do two copies of one presentation look, by chance alone?
hydra:
  sweeper:
    params:
      label: baseline,copy
