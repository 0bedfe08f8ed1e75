"""Exported networks as agents. What a file doesn't settle is a setting, never a guess.

A format (`onnx`, `torchscript`) only runs its file. `roles` says what each input is for, `feeds`
puts our states into its shape, `fitting` finds the `wiring` that runs, and `policy` turns the
output into actions.
"""
