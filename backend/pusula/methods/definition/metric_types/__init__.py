"""One module for each type of online metric. Its `TYPE` is a `MetricType`."""
