"""jobtop: `top` for a compute cluster."""
