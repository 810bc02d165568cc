# The parcel locker's terminal.
source("receipts.R")

collect <- function() {
  locker <- as.integer(readline("Locker number: "))
  pin <- as.integer(readline("PIN: "))
  issue(locker, pin)
}
