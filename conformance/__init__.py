"""Runs rushlight on the sample inputs of the installed oracle's own tables, which are imported and never copied."""
