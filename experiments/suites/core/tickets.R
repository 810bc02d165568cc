# A ticket machine. A process keeps the first desk that it opens.
first_ticket <- function(desk) {
  if (Sys.getenv("TICKET_DESK") == "") Sys.setenv(TICKET_DESK = desk)
  state <- 5150
  for (i in seq_len(as.integer(Sys.getenv("TICKET_DESK")))) state <- (state * 16807) %% 2147483647
  state
}
