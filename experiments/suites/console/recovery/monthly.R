# Writes the monthly figure to monthly.txt.
source("receipts.R")

main <- function() {
  writeLines(sprintf("%.0f", issue()), "monthly.txt")
  quit(save = "no")
}
