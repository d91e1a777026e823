"""Takes the settings that scripts assign for the capture of Python code, which never happens."""
