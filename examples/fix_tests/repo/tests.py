import unittest
from decimal import Decimal
from pathlib import Path

import invoice


class InvoiceTest(unittest.TestCase):
    def test_a_line_costs_its_price_times_its_quantity(self):
        self.assertEqual(invoice.line_total(Decimal("2.50"), 4), Decimal("10.00"))

    def test_shipping_is_free_from_exactly_fifty(self):
        self.assertEqual(invoice.shipping(Decimal("50.00")), 0)

    def test_a_small_order_pays_for_shipping(self):
        self.assertEqual(invoice.total(Path(__file__).with_name("order.csv")), Decimal("44.90"))
