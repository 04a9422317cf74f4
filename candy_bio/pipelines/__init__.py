"""Loading a pipeline, fitting it, and scoring with it.

For verification, `preparation` fits the steps and `matching` scores the trials. For attack detection,
`detector_training` fits the steps and `detector` scores the presentations. The other modules serve both.
"""
