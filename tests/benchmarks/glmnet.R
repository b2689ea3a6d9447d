# Times glmnet on the binary files in the working folder.
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
x <- matrix(read("x"), length(y))
lambda <- read("lambda")
fold <- read("fold")

timed <- function(job) {
  times <- c()
  while (length(times) < 25 && (length(times) < 2 || sum(times) < 2)) {
    start <- Sys.time()
    job()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  median(times)
}
tight <- function() cv.glmnet(x, y, lambda = lambda, foldid = fold, control = list(thresh = 1e-11))
cat(
  format(min(tight()$cvm), digits = 15),
  timed(tight),
  timed(function() cv.glmnet(x, y, lambda = lambda, foldid = fold)),
  timed(function() glmnet(x, y, lambda = lambda, control = list(thresh = 1e-11)))
)
