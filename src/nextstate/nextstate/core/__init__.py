"""What every package uses: errors, arrays, files, and the messages of a tick."""
