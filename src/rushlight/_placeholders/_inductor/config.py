"""Takes the tuning settings that scripts assign for a compiler that never runs."""
