import unittest

from shop.cart import total


class CartTest(unittest.TestCase):
    def test_adds_prices(self) -> None:
        self.assertEqual(total([250, 1000]), 1250)

    def test_empty_cart(self) -> None:
        self.assertRaises(ValueError, total, [])
