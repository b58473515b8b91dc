"""Child processes: interpreters, fork servers, deadlines, logs and clean-up. Knows neither the cache nor the judge."""
