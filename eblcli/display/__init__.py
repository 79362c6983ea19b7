"""What users see: results on stdout, as tables, JSON Lines or CSV, and progress and notes on stderr."""
