"""The arithmetic that the causes share. Each cause is a module in `actions/analysis/causes/known`."""
