"""The samples that a model is judged on."""
