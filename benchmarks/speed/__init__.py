"""Speed and resources, beside peers. docs/speed.md gives the method."""
