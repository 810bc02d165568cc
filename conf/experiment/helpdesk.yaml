# @package _global_
# `make demo` runs this with a real model.
defaults:
  - override /server: helpdesk
question: Do clear descriptions help a model choose among look-alike tools?
tasks: helpdesk
hydra:
  sweeper:
    params:
      variant: vague,clear
