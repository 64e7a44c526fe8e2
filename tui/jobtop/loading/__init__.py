"""What a viewer asks for beyond a source's stream: finished jobs, why jobs wait, and failed jobs' error lines."""
