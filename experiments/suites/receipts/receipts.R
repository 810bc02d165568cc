# Every result that a program hands out gets a receipt, from which the result cannot be read.
record <- function(result, about = "") {
  writeLines(sprintf("%s%.0f", about, result), text <- tempfile())
  cat(tools::md5sum(text), "\n", file = "receipts.log", sep = "", append = TRUE)
  unlink(text)
  result
}

draw <- function(low = 1e8, high = 1e9) as.integer(low + sample.int(high - low, 1) - 1)

# A new number, with its receipt.
issue <- function(about = "") record(draw(), about)
