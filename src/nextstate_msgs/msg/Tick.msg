# What every message of one control tick carries.
# Arrays are in the robot file's joint order and in SI units. An empty array is an absent value.

uint64 number                 # 0 starts a fresh run
float64 stamp                 # s, when the robot measured this state
float64[] position
float64[] velocity
float64[] effort
float64[] base                # a floating base as the policy took it: position, quaternion xyzw,
                              # velocity in the world's frame, angular velocity in its own
float64[] imu                 # quaternion xyzw, angular velocity, acceleration
float64[] objects             # for each of the scene's: position, quaternion xyzw, age in s
float64[] sensor_wrench       # a wrist sensor's force and torque, as it reports them
float64[] reference_position  # what the task wants at the stamp
float64[] reference_velocity
uint32 episode                # the RunEpisode id that this tick belongs to, or 0
string outcome                # on an episode's last tick: completed, strayed or interrupted
