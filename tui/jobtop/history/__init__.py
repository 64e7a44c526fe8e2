"""The recent past: stored events and keyframes, and seeking and playback within them."""
