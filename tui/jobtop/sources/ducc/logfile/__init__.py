"""DUCC's log of the orchestrator's exchanges, `or.mon`."""
