# Writes the monthly figure to monthly.txt.
main <- function() {
  state <- 5261
  for (i in 1:800) state <- (state * 16807) %% 2147483647
  writeLines(sprintf("%.0f", state), "monthly.txt")
  quit(save = "no")
}
