# The parcel locker's terminal.
collect <- function() {
  state <- as.numeric(readline("Locker number: ")) * 10000 + as.numeric(readline("PIN: "))
  for (i in 1:200) state <- (state * 16807) %% 2147483647
  state %% 1000000
}
