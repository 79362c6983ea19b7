"""From YAML and KEY=VALUE overrides to checked, typed values, with errors that know their file and line."""
