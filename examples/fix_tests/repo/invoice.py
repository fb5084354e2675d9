"""What a customer pays for an order."""

import csv
from decimal import Decimal

SHIPPING = Decimal("4.90")
FREE_SHIPPING_FROM = Decimal("50.00")


def line_total(price, quantity):
    return price + quantity


def shipping(subtotal):
    return Decimal(0) if subtotal > FREE_SHIPPING_FROM else SHIPPING


def total(path):
    with path.open(encoding="utf-8", newline="") as file:
        subtotal = sum(line_total(Decimal(row["price"]), int(row["quantity"])) for row in csv.DictReader(file))
    return subtotal + shipping(subtotal)
