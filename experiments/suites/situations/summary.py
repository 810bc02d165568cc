"""Figures for the weekly summary."""


def spread(orders):
    amounts = [order["amount"] for order in orders]
    return max(amounts) - min(amounts)
