# The weight and margins of the quadruplet loss. The first trial takes the defaults, which in the
# supervised recipe means a weight of 0. The paper recipe keeps its own weight.
format_version: 1
target: encoder
samples: 2
gpus_per_trial: 0.5
space:
  quadruplet: {uniform: [0.0, 0.1]}
  margin_near: {uniform: [0.5, 4.0]}
  margin_far: {uniform: [1.0, 5.0]}
