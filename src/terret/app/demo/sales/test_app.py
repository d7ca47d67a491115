import unittest
from decimal import Decimal

import app


class SalesTest(unittest.TestCase):
    def setUp(self):
        self.sales = app.load_sales("sales.csv")

    def test_total(self):
        self.assertEqual(app.total(self.sales), Decimal("934.75"))

    def test_a_month_adds_up_its_sales(self):
        self.assertEqual(app.monthly_summary(self.sales)["2025-02"], Decimal("355.25"))

    def test_each_year_has_its_own_january(self):
        self.assertEqual(list(app.monthly_summary(self.sales)), ["2025-01", "2025-02", "2025-03", "2026-01"])

    def test_no_sales_give_an_empty_summary(self):
        self.assertEqual(app.monthly_summary([]), {})
