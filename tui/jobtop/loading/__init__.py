"""What a viewer asks for beyond a source's stream: finished jobs, error lines, a relay's past, and attaching."""
