"""The kernels, inputs and references behind the bundled suites."""
