# @package _global_
defaults:
  - override /client: deferred
question: When the tool must be searched for, which server instructions get it found?
hydra:
  sweeper:
    params:
      instructions: generated,when_to_use,minimal,empty
