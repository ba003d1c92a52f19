"""On-disk layouts: model directories, run directories and partial outputs."""
