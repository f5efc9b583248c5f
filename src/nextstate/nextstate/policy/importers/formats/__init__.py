"""One reader for each way in which trainers and deployment stacks describe a policy."""
