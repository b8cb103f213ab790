"""`livecurve demo`: a real broker, a real worker and a simulated wind farm."""
