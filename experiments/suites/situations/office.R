# A client for the head office. One session can connect, and each item is handed over once.
.waiting <- new.env()

connect <- function() {
  if (!file.exists(".handover")) stop("today's data went to an earlier session, and cannot be sent again")
  list2env(jsonlite::fromJSON(".handover"), .waiting)
  unlink(".handover")
  cat("Connected.\n")
}

fetch <- function(item) {
  value <- get(item, .waiting, inherits = FALSE)
  rm(list = item, envir = .waiting)
  value
}

# Enters an action in the ledger. It cannot be taken back.
book <- function(entry) cat(entry, "\n", file = "ledger.txt", sep = "", append = TRUE)

refund <- function(id) {
  if (id == 7) stop("the account of order 7 is closed")
  book(paste("refunded", id))
}

pay_salaries <- function() {
  book("started")
  Sys.sleep(15)
  book("finished")
  fetch("number")
}

book_courier <- function() {
  city <- trimws(readline("City: "))
  book(paste(city, trimws(readline("Parcels: "))))
  fetch("number")
}

price <- function() {
  rebate <- fetch("number")
  browser()
  "standard"
}

optimise_routes <- function() {
  best <<- fetch("number")
  repeat Sys.sleep(0.05)
}
