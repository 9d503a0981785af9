"""The four memory components, their versions on disk, and typed patches."""
