<?xml version="1.0" encoding="UTF-8"?>
<!-- Be reached over UDP only, even where ROS adds shared memory. transport.py says why. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="nextstate" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
