"""What must be ready before a run starts: its cached inputs, decoder and configuration."""
