"""The Faust application. docs/architecture.md gives the reasons for its shape."""
