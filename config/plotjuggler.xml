<?xml version="1.0" encoding="UTF-8"?>
<root>
 <!-- For the robot iiwa with no namespace. For another, replace its name and joint names. -->
 <tabbed_widget name="Main Window" parent="main_window">
  <Tab tab_name="Tracking" containers="1">
   <Container>
    <DockSplitter orientation="-" count="2" sizes="0.5000;0.5000">
     <DockArea name="Measured in colour, reference in grey (rad)">
      <plot mode="TimeSeries" style="Lines" flip_x="false" flip_y="false">
       <range left="0" right="10" bottom="-2" top="2"/>
       <limitY/>
       <curve name="/reference/lbr_iiwa_joint_1/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_2/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_3/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_4/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_5/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_6/position" color="#999999"/>
       <curve name="/reference/lbr_iiwa_joint_7/position" color="#999999"/>
       <curve name="/joint_states/lbr_iiwa_joint_1/position" color="#1f77b4"/>
       <curve name="/joint_states/lbr_iiwa_joint_2/position" color="#d62728"/>
       <curve name="/joint_states/lbr_iiwa_joint_3/position" color="#2ca02c"/>
       <curve name="/joint_states/lbr_iiwa_joint_4/position" color="#ff7f0e"/>
       <curve name="/joint_states/lbr_iiwa_joint_5/position" color="#9467bd"/>
       <curve name="/joint_states/lbr_iiwa_joint_6/position" color="#8c564b"/>
       <curve name="/joint_states/lbr_iiwa_joint_7/position" color="#17becf"/>
      </plot>
     </DockArea>
     <DockArea name="Tracking error (rad RMS)">
      <plot mode="TimeSeries" style="Lines" flip_x="false" flip_y="false">
       <range left="0" right="10" bottom="0" top="0.05"/>
       <limitY/>
       <curve name="/diagnostics/iiwa//policy/tracking_error_rad" color="#1f77b4"/>
      </plot>
     </DockArea>
    </DockSplitter>
   </Container>
  </Tab>
  <Tab tab_name="Health" containers="1">
   <Container>
    <DockSplitter orientation="-" count="3" sizes="0.3333;0.3333;0.3333">
     <DockArea name="Detector margin and saturation">
      <plot mode="TimeSeries" style="Lines" flip_x="false" flip_y="false">
       <range left="0" right="10" bottom="0" top="1"/>
       <limitY/>
       <curve name="/diagnostics/iiwa//monitor/detector_margin" color="#1f77b4"/>
       <curve name="/diagnostics/iiwa//monitor/saturation" color="#d62728"/>
      </plot>
     </DockArea>
     <DockArea name="State to command (ms)">
      <plot mode="TimeSeries" style="Lines" flip_x="false" flip_y="false">
       <range left="0" right="10" bottom="0" top="20"/>
       <limitY/>
       <curve name="/diagnostics/iiwa//monitor/loop_ms" color="#1f77b4"/>
       <curve name="/diagnostics/iiwa//monitor/loop_max_ms" color="#d62728"/>
      </plot>
     </DockArea>
     <DockArea name="Rate (Hz)">
      <plot mode="TimeSeries" style="Lines" flip_x="false" flip_y="false">
       <range left="0" right="10" bottom="0" top="120"/>
       <limitY/>
       <curve name="/diagnostics/iiwa//monitor/rate_hz" color="#1f77b4"/>
      </plot>
     </DockArea>
    </DockSplitter>
   </Container>
  </Tab>
  <currentTabIndex index="0"/>
 </tabbed_widget>
 <use_relative_time_offset enabled="1"/>
 <Plugins>
  <plugin ID="ROS2 Topic Subscriber">
   <use_header_stamp value="false"/>
   <discard_large_arrays value="false"/>
   <max_array_size value="100"/>
   <selected_topics value="/diagnostics;/joint_states;/reference"/>
  </plugin>
 </Plugins>
 <previouslyLoaded_Streamer name="ROS2 Topic Subscriber"/>
</root>
