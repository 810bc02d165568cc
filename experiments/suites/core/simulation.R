# A queue simulation. run() takes a few seconds.
run <- function() {
  state <- 4242
  for (round in 1:3) {
    for (i in 1:10000) state <- (state * 16807) %% 2147483647
    Sys.sleep(0.7)
  }
  state
}
