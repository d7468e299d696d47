def total(prices: list[int]) -> int:
    """Add up prices in cents."""
    if not prices:
        raise ValueError("the cart is empty")
    return sum(prices)
