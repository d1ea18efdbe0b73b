"""The command line's access to a cluster, which goes through kubectl."""
