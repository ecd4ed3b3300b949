"""What the package offers to Python and to the commands: files, arrays, batches and their names."""
