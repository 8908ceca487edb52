"""What both group analyses need: splits, covariates, site effects, associations."""
