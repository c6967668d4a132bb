"""The `raydg` command. Each subcommand is one file that parses, calls the library and prints."""
