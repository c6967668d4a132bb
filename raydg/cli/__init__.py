"""The `raydg` command. Each file holds a group of commands, which parse, call and print."""
