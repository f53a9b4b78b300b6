"""Where prices come from. `prices.py` is the key that chooses among them."""
