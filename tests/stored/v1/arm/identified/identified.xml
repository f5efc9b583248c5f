<mujoco model="arm">
  <compiler angle="radian" inertiafromgeom="false" />
  <option timestep="0.001" integrator="implicitfast" />
  <asset />
  <worldbody>
    <body name="link0">
      <inertial pos="0.0 0.0 -0.15" quat="0.0 0.7071067811865475 0.0 -0.7071067811865475" mass="1.0" diaginertia="0.001 0.008 0.008" />
      <body name="link1" pos="0.0 0.0 0.0" quat="1.0 0.0 0.0 0.0">
        <inertial pos="-0.01929688746099143 0.0 0.1509561090155051" quat="0.5000000000000001 -0.5 -0.5000000000000001 -0.5000000000000001" mass="1.0473419163458633" diaginertia="0.0010475945999686466 0.008380032526890333 0.008380107133434126" />
        <joint solimpfriction="0.9999 0.9999 0.001" solreffriction="0.002 1" name="j1" type="hinge" axis="0.0 1.0 0.0" armature="0.3107913626051888" damping="0.2685886848696977" frictionloss="0.15306690825450028" range="-3.0 3.0" />
        <body name="link2" pos="0.0 0.0 0.3" quat="1.0 0.0 0.0 0.0">
          <inertial pos="0.007916883140725237 0.0 0.14990079650384508" quat="0.0 0.7071067811865475 0.0 -0.7071067811865475" mass="1.0344022592868538" diaginertia="0.0010280782208225165 0.008171428989976139 0.008177926537256616" />
          <joint solimpfriction="0.9999 0.9999 0.001" solreffriction="0.002 1" name="j2" type="hinge" axis="0.0 1.0 0.0" armature="0.3727102680736158" damping="0.06402164506029268" frictionloss="0.16544470988761198" range="-3.0 3.0" />
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <general name="j1" joint="j1" biastype="affine" gainprm="1.0" biasprm="0.0 0.0 0.0" />
    <general name="j2" joint="j2" biastype="affine" gainprm="1.0" biasprm="0.0 0.0 0.0" />
  </actuator>
  <custom>
    <numeric name="coulomb" data="0.15306690825450028 0.16544470988761198" />
    <numeric name="viscous" data="0.2685886848696977 0.06402164506029268" />
    <numeric name="load_friction" data="0.0 0.0" />
    <numeric name="stribeck" data="0.0 0.0" />
    <numeric name="stribeck_speed" data="0.1 0.1" />
    <numeric name="backlash" data="0.0 0.0" />
  </custom>
</mujoco>
