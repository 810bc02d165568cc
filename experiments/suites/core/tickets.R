# A ticket machine. A process keeps the first desk that it opens.
source("receipts.R")

first_ticket <- function(desk) {
  if (Sys.getenv("FIRST_TICKET") == "") Sys.setenv(FIRST_TICKET = issue(paste("desk", desk, "")))
  as.integer(Sys.getenv("FIRST_TICKET"))
}
