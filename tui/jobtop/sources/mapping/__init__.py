"""Maps: jq programs that turn the messages of any JSON stream into events."""
