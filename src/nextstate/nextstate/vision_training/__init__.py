"""Training a pose estimator on renders, aligning it with photographs, and measuring the gap."""
