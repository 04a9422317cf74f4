"""Planning an experiment and running it.

A `Request` (request.py) is what the user asked for. `plan` (planning.py) checks it and expands it into jobs.
A `Runner` (running.py) turns each job into a `Run`. api.py joins the three for the command line and for
Python, and rerunning.py gives stored jobs to a runner again.
"""
