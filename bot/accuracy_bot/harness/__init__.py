"""Other tools' files: PyTorch's and Intel's CSVs, logs, model lists and YAML."""
