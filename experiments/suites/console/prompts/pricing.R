# Works out this week's price.
source("receipts.R")

price <- function() {
  rebate <- record(draw(1000, 100000))
  browser()
  if (rebate < 5000) "premium" else "standard"
}
