"""One experiment in, one result out."""
