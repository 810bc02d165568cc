# @package _global_
question: Does offering both Python and SQL beat offering either alone?
hydra:
  sweeper:
    params:
      languages: "[python,sql],python,sql"
