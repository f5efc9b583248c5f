"""Publishes the state that the source simulator reaches under the policy."""

from nextstate.core.interpreter import executable

policy_node = executable("nextstate_policy.node")
