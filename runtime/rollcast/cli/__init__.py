"""The `rollcast` command. Each subcommand has a file of its own name, and `app.py` lists them."""
