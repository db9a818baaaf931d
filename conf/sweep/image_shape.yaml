description: The size of the image.
cross:
  workload.image_shape: [128x128, 256x256, 384x384, 500x500, 512x512, 1024x1024]
for:
  qgan:
    cross:
      workload.image_shape: [1x4x4, 1x8x8, 1x16x16]
  qgan_training:
    cross:
      workload.image_shape: [1x4x4, 1x8x8, 1x16x16]
