"""What ``identify`` writes: parameters, descriptions and findings."""
