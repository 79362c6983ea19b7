"""Built datasets: the settings of a build, and the folder that it writes."""
