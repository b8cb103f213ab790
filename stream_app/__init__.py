"""The livecurve application."""
