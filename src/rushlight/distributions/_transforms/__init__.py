"""The transforms that `distributions.transforms` offers, by topic."""
