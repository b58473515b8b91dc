"""The path of one model, from its config entry to its result. No other part of the judge sees that entry."""
