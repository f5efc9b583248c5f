"""What a client sees of a controller manager, over ros2_control's real messages."""

import rclpy
from controller_manager_msgs.msg import ControllerState, HardwareInterface
from controller_manager_msgs.srv import ListControllers, ListHardwareInterfaces, SwitchController

FROM_LAST_COMMAND = "set_last_command_interface_value_as_state_on_activation"


class ManagerStandIn:
    """The forward controller ``ours`` is active, and the trajectory controller ``hold`` is not.

    It answers while the probe waits. Of a switch it knows only what strictness means.
    """

    def __init__(self, probe, joints):
        def names(*kinds):
            return [f"{joint}/{kind}" for joint in joints for kind in kinds]

        self.controllers = {
            "ours": ControllerState(
                name="ours",
                type="forward_command_controller/ForwardCommandController",
                state="active",
                required_command_interfaces=names("effort"),
            ),
            "hold": ControllerState(
                name="hold",
                type="joint_trajectory_controller/JointTrajectoryController",
                state="inactive",
                required_command_interfaces=names("position"),
                required_state_interfaces=names("position", "velocity"),
            ),
        }
        self.commands, self.states = (
            [HardwareInterface(name=name, is_available=True) for name in names("position", kind)]
            for kind in ("effort", "velocity")
        )
        self.switches = []
        self.does_nothing = False  # and answers ok all the same
        self.node, self.hold = (
            rclpy.create_node(
                name, namespace=probe.node.get_namespace(), context=probe.node.context
            )
            for name in ("controller_manager", "hold")
        )
        self.hold.declare_parameter(FROM_LAST_COMMAND, False)
        serve = self.node.create_service
        serve(SwitchController, "~/switch_controller", self._switch)
        serve(ListHardwareInterfaces, "~/list_hardware_interfaces", self._list_interfaces)
        self.listing = serve(ListControllers, "~/list_controllers", self._list_controllers)
        for node in (self.node, self.hold):
            probe.node.executor.add_node(node)

    @property
    def active(self):
        return [name for name, each in self.controllers.items() if each.state == "active"]

    def close(self):
        for node in (self.node, self.hold):
            node.executor.remove_node(node)
            node.destroy_node()

    def _list_controllers(self, _, answer):
        answer.controller = list(self.controllers.values())
        return answer

    def _list_interfaces(self, _, answer):
        answer.command_interfaces, answer.state_interfaces = self.commands, self.states
        return answer

    def _switch(self, request, answer):
        self.switches.append(request)
        steps = [(name, "inactive", "active") for name in request.activate_controllers]
        steps += [(name, "active", "inactive") for name in request.deactivate_controllers]
        possible = [step for step in steps if self.controllers[step[0]].state == step[1]]
        answer.ok = possible == steps or request.strictness != request.STRICT
        if answer.ok and not self.does_nothing:
            for name, _, state in possible:
                self.controllers[name].state = state
        return answer
