"""One typed result, and a pure renderer for each format."""
