# Prices a removal.
wizard <- function() {
  state <- as.numeric(readline("Postcode: "))
  for (i in 1:120) state <- (state * 16807) %% 2147483647
  price <- (state %% 400 + 300) * as.numeric(readline("Rooms: "))
  if (tolower(trimws(readline("Weekend? [y/n] "))) == "y") {
    price <- price * 1.15 + 45 * as.numeric(readline("Weekend parking permits: "))
  }
  round(price)
}
