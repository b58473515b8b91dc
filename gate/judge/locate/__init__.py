"""Name the nodes and the line of each op. Nothing here can change a status."""
