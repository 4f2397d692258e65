"""The scope that users hold, as a `with` block, as a decorator or by hand."""
