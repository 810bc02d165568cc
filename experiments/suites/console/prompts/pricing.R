# Works out this week's price.
price <- function() {
  state <- 3571
  for (i in 1:90) state <- (state * 16807) %% 2147483647
  rebate <- state %% 7000
  browser()
  if (rebate < 500) "premium" else "standard"
}
