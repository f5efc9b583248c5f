"""Reading URDF, xacro and MJCF into one checked URDF."""
