"""Run an app's two functions on its cases, and record each call of a model that they make."""
