"""A table with a time column, as the windows from which forecasts are learnt."""
