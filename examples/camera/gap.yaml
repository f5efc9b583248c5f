# A cheap camera, in a room that looks different.
effects:
  - {kind: camera, noise: 0.02, blur: 0.8, distortion: [-0.1], delay: 0.1}
  - {kind: appearance, textures: [room, table], light: true}
