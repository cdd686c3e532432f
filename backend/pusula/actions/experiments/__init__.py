"""Register experiments and shared metrics, and record what becomes of them."""
