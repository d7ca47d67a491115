"""Reports on the sales in sales.csv."""

import csv
from decimal import Decimal
from pathlib import Path


def load_sales(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [{**row, "amount": Decimal(row["amount"])} for row in csv.DictReader(file)]


def total(sales):
    return sum(sale["amount"] for sale in sales)


if __name__ == "__main__":
    print("Total:", total(load_sales("sales.csv")))
