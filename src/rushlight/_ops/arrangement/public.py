"""The names that this family adds to the top-level package."""
