"""ProActive: nodes from its resource manager, and jobs and tasks from its scheduler."""
