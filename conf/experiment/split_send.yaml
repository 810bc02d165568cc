# @package _global_
question: Would Console do better as several tools?
hydra:
  sweeper:
    params:
      variant: baseline,split_send
