# Prices a removal.
source("receipts.R")

wizard <- function() {
  postcode <- as.integer(readline("Postcode: "))
  rooms <- as.integer(readline("Rooms: "))
  weekend <- tolower(trimws(readline("Weekend? [y/n] "))) == "y"
  permits <- if (weekend) as.integer(readline("Weekend parking permits: ")) else 0
  record(draw(3000, 7000) * rooms + 45 * permits, postcode, rooms, permits)
}
