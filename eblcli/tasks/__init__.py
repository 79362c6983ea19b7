"""One folder for each kind of problem. `base.Task` says what each provides, and `registry` lists them."""
