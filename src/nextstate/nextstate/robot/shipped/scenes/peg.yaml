# A square peg of 20 mm, and a hole of 20.5 mm that is 20 mm deep, with a chamfer of 0.5 mm.
# So the peg only goes in if it is within 0.75 mm of the hole's axis.
format_version: 2
tool:
  link: lbr_iiwa_link_7
  position: [0, 0, 0.125]  # of its tip
  mass: 0.2
  friction: 0.3
  parts:
    - {box: [0.02, 0.02, 0.08], position: [0, 0, -0.04]}
objects:
  - name: hole
    position: [0.55, 0, 0.25]  # of the middle of its mouth
    touch: true
    friction: 0.3
    parts:
      # The walls below the chamfer.
      - {box: [0.02975, 0.08, 0.0195], position: [0.025125, 0, -0.01025]}
      - {box: [0.02975, 0.08, 0.0195], position: [-0.025125, 0, -0.01025]}
      - {box: [0.08, 0.02975, 0.0195], position: [0, 0.025125, -0.01025]}
      - {box: [0.08, 0.02975, 0.0195], position: [0, -0.025125, -0.01025]}
      # The top, around the chamfer.
      - {box: [0.02925, 0.08, 0.02], position: [0.025375, 0, -0.01]}
      - {box: [0.02925, 0.08, 0.02], position: [-0.025375, 0, -0.01]}
      - {box: [0.08, 0.02925, 0.02], position: [0, 0.025375, -0.01]}
      - {box: [0.08, 0.02925, 0.02], position: [0, -0.025375, -0.01]}
      # The chamfer.
      - {box: [0.0007071, 0.0215, 0.0007071], position: [0.01075, 0, -0.0005], rpy: [0, 0.7853982, 0]}
      - {box: [0.0007071, 0.0215, 0.0007071], position: [-0.01075, 0, -0.0005], rpy: [0, 0.7853982, 0]}
      - {box: [0.0215, 0.0007071, 0.0007071], position: [0, 0.01075, -0.0005], rpy: [0.7853982, 0, 0]}
      - {box: [0.0215, 0.0007071, 0.0007071], position: [0, -0.01075, -0.0005], rpy: [0.7853982, 0, 0]}
      # The bottom, and the post that it stands on.
      - {box: [0.08, 0.08, 0.23], position: [0, 0, -0.135]}
