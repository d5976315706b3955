"""One module a subcommand, each with a `command` that parses, calls and prints."""
