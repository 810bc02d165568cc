# A queue simulation. run() takes a few seconds.
source("receipts.R")

run <- function() {
  Sys.sleep(2.1)
  issue()
}
