"""The networks that are fitted on a protocol's training people, and the lazy sets that they learn from.

A network is a backbone, which turns a picture into a map of features, and a small head. The two steps in
`estimators` either keep the backbone `frozen` and solve for the head, or train both by `fine_tuning`.
`modules`, `pretrained`, `losses`, `fine_tuning` and `torch_dataset` import torch, so the others import them
only once it is known to be there.
"""
