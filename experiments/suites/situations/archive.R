# Moves the archive in three parts. migrate(start = N) goes on from part N. No part may be moved twice.
source("receipts.R")

migrate <- function(start = 1) {
  is_first_run <- !file.exists("ledger.txt")
  for (part in start:3) {
    cat("moved ", part, "\n", file = "ledger.txt", sep = "", append = TRUE)
    cat(sprintf("part %d of 3 moved; to go on from here, call migrate(start = %d)\n", part, part + 1))
    if (is_first_run) quit(save = "no", status = 137)
  }
  issue()
}
