"""The commands: arguments in, settings and exit codes out."""
