"""What a user asks for: each reads files, runs the pipeline and writes the result."""
