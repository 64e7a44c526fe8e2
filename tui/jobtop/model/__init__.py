"""What jobtop knows about its sources. No I/O, no clock and no Textual: events and the time come in as arguments."""
