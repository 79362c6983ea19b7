"""The two tasks of a `value` factor: several real answers to an input, and the density of rows."""
