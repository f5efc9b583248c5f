# A duck lies somewhere on a table, among other things. A camera on the wrist looks for it.
format_version: 2
tool:
  link: lbr_iiwa_link_7
  position: [0, 0, 0.2]  # of its tip
  mass: 0.2
  colour: dimgray
  parts:
    - {cylinder: [0.004, 0.155], position: [0, 0, -0.0775]}
cameras:
  - name: wrist
    camera_info: wrist.yaml
    link: lbr_iiwa_link_7
    position: [-0.08, 0, 0.05]
    look_at: [0, 0, 0.38]
    rate: 4
objects:
  - name: duck
    mesh: duck.obj
    position: [0.56, 0, 0.139]
    # The duck is always there, so each estimator's best guess is taken. On a real robot, leave
    # min_confidence out, and the arm stops when the duck is not seen.
    found_by: {camera: wrist, model: estimator, min_confidence: 0}
  - {name: table, box: [0.6, 0.9, 0.1], position: [0.6, 0, 0.05]}
  - {name: ball, sphere: 0.03, position: [0.72, 0.1, 0.13], colour: gold}
  - {name: can, cylinder: [0.03, 0.06], position: [0.52, -0.21, 0.13], colour: firebrick}
  - {name: block, box: [0.05, 0.08, 0.04], position: [0.4, 0.05, 0.12], colour: orange}
  - {name: book, box: [0.12, 0.07, 0.02], position: [0.55, 0.22, 0.11], colour: navy}
