"""The warm checkouts that agents and gates borrow. `checkouts.py` is the way in."""
