format_version: 1
joints: [j1, j2]
time: {column: t, unit: ms}
gear_ratios: [50, -30]
position: {columns: [enc1, enc2], unit: deg, motor_side: true, offset: [0, 0.5]}
command: {columns: [i1, i2], unit: mA, scale: [0.11, 0.08], motor_side: true}
