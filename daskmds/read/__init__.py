"""Files in: tables of any format, then series or records."""
