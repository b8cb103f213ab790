"""All that livecurve itself stores or sends, each with its version. No I/O."""
