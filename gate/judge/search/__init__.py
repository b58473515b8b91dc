"""The hunt for an input on which the export and the original differ. docs/search.md describes it for users."""
