"""`python -m estimator` is the `estimator` command."""

from estimator.cli import main

raise SystemExit(main())
