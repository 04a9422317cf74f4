"""Kept models: a fitted pipeline that decides by itself, its galleries, and its stored form.

model.py has the `Model`. folder.py writes one and reads it back, using `storage` for the steps, weights.py
for their files, and proof.py and own_code.py to make sure that the stored model scores as its run did.
"""
