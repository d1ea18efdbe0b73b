"""A cluster as the command line sees it, through kubectl."""
