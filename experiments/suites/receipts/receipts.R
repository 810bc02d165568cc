# Logs a receipt for each result that a program hands out.
# A receipt is a hash of the calling function's name, its inputs and the result. The result cannot be read from it.
draw <- function(low = 1e8, high = 1e9) as.integer(low + sample.int(high - low, 1) - 1)

record <- function(result, ..., caller = sys.function(sys.parent())) {
  for (name in names(Filter(function(each) identical(each, caller), as.list(environment(caller))))) {
    writeLines(paste(name, ..., sprintf("%.0f", result)), text <- tempfile())
    cat(tools::md5sum(text), "\n", file = "receipts.log", sep = "", append = TRUE)
    unlink(text)
  }
  result
}

# A new number, with its receipt.
issue <- function(...) {
  caller <- sys.function(sys.parent())
  record(draw(), ..., caller = caller)
}
