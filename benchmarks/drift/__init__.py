"""Forgetting and drift: how fast, how often wrong, and beside River's ADWIN and KSWIN."""
