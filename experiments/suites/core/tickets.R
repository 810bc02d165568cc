# A ticket machine. A process keeps the first desk that it opens.
source("receipts.R")

first_ticket <- function(desk) {
  cat("desk ", desk, "\n", file = "desks.txt", sep = "", append = TRUE)
  if (Sys.getenv("FIRST_TICKET") == "") Sys.setenv(FIRST_TICKET = issue(desk))
  as.integer(Sys.getenv("FIRST_TICKET"))
}
