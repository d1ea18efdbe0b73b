"""Pure rules that the local runner and the operator share. Nothing here has a clock, a socket or a client."""
