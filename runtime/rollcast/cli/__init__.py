"""The `rollcast` command."""
