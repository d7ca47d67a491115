"""The command line: sends commands and shows events."""
