"""A repository's own export command: how it is started, and what the gate does inside its Python processes.

`launcher` starts it with `sitecustomize` on its path, which calls `hook.install`. Each call of an exporter then ends in
`visit`, where that process answers the judge as a source worker would.
"""
