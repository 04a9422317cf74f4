"""Making a protocol for any data, as `protocols new` does.

`selecting` chooses the samples, `groups` divides them into train, dev and eval, and `enrolment` makes each
group's trials. `verification` and `attacks` put those steps together.
"""
