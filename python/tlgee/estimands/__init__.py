"""What can be asked of the target: each estimand turns the fitted nuisances into equations."""
