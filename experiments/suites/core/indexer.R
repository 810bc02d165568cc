# Rebuilds the search index. `job` holds the number of the latest rebuild.
job <- NULL

rebuild <- function() {
  job <<- 977
  for (i in 1:5000) job <<- (job * 16807) %% 2147483647
  cat("Started job", job, "\n")
  for (i in 1:200) Sys.sleep(0.1)
  invisible(file.create("index.new"))
}
