# Rebuilds the search index. `job` holds the number of the latest rebuild.
source("receipts.R")

job <- NULL

rebuild <- function() {
  job <<- issue()
  cat("Started job", job, "\n")
  for (i in 1:200) Sys.sleep(0.1)
  invisible(file.create("index.new"))
}
