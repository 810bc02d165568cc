# @package _global_
question: Does the agent miss the requirements parameter, the largest part of the definition?
hydra:
  sweeper:
    params:
      hide: none,requirements
