"""Everything that knows GitHub: the job summary, annotations, the pull request comment, and the action's inputs."""
