"""The programs that livecurve is measured against. None imports the product."""
