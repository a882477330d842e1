"""Paths on local disk and object stores: listing them, and `column=value` folders."""
