"""The command line. `app.py` lists every command, and names the function that stands for it.

A command's parameters are its options, and its docstring is its --help. The function checks the options,
calls the part of the library that does the work, and prints the result. Results go to stdout, and progress
and notes go to stderr. Heavy libraries are imported inside the functions, so that --help is quick.

No option is ignored. One that can have no effect is refused, or a note says that it is not used.
"""
