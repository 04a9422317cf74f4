"""Controls: trying to do a detector's or a matcher's task from what should not matter.

If the size of a file tells attacks from bona fide samples, a detector's low error rate may owe nothing to
the attacks. measuring.py has what each control sees of a picture, judging.py gives it the task, and
control.py says whether it beat chance. docs/explanations/controls.md is the manual.
"""
