"""How steps, tables and answers look. All text from elsewhere goes through `inert`."""
