"""Testing a fixed-base robot against its file, before the stack may move it."""
