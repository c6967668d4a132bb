"""The `raydg` command. Each group of commands is one file that parses, calls the library and prints."""
