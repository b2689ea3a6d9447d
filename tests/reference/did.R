# Writes the values of did.json. Run: python -m tests.reference.test_did | Rscript tests/reference/did.R
library(did)
all <- read.csv(file("stdin"))
options <- list(
  anticipation = list(anticipation = 1),
  anticipation_universal = list(anticipation = 1, base_period = "universal", control_group = "notyettreated"),
  gaps = list(control_group = "notyettreated"),
  no_never_treated = list(control_group = "notyettreated"),
  weighted_clusters = list(weightsname = "people", clustervars = "state"),
  changing_controls = list(base_period = "universal")
)
cases <- lapply(names(options), function(name) {
  fit <- do.call(att_gt, c(options[[name]], list(
    yname = "jobs", tname = "year", idname = "county", gname = "adopted",
    xformla = ~ industry + schooling, data = all[all$case == name, ], bstrap = FALSE, cband = FALSE
  )))
  simple <- aggte(fit, "simple")
  events <- aggte(fit, "dynamic")
  listed <- function(x) paste0("[", paste(ifelse(is.na(x), "null", signif(x, 11)), collapse = ","), "]")
  sprintf(
    '"%s": {"overall": %s, "index": %s, "att": %s, "se": %s}', name,
    listed(c(simple$overall.att, simple$overall.se)), listed(events$egt), listed(events$att.egt), listed(events$se.egt)
  )
})
cat(sprintf('{"source": "R did %s",\n%s\n}\n', packageVersion("did"), paste(cases, collapse = ",\n")))
