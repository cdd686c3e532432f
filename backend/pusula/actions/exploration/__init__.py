"""Questions beside the verdict: any metric, for some events or users, and the product as a whole."""
