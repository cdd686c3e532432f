"""A candidate's click-through, estimated from traffic that was logged under other lists."""
