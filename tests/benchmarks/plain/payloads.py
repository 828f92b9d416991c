"""Loops over a payload's fields, which `tricks.py` puts in place of the generated functions."""

import dataclasses

import numpy as np


def write_init(owner, init_vars, validates):
    """This does for the built-in payloads, whose `__post_init__` changes no field."""
    fields = owner.payload_fields
    checks = ["__post_init__"] * hasattr(owner, "__post_init__") + ["validate"] * validates
    names, defaults = [field.name for field in fields], {}
    sized = [field.name for field in fields if field.kind not in (int, float, bool)]
    for declared in dataclasses.fields(owner):
        if declared.default_factory is not dataclasses.MISSING:
            defaults[declared.name] = declared.default_factory()
        elif declared.default is not dataclasses.MISSING:
            defaults[declared.name] = declared.default

    def initialize(self, /, *ordered, **named):
        values, nbytes = vars(self), 0
        values.update(defaults | dict(zip(names, ordered, strict=False)) | named)
        for field in fields:
            if values[field.name] is not None or not field.optional:
                values[field.name] = field.convert(values[field.name])
        for name in sized:
            if (value := values[name]) is not None:
                nbytes += len(value) if isinstance(value, str | bytes) else value.nbytes
        values["nbytes"] = nbytes
        for check in checks:
            getattr(self, check)()

    return initialize


def write_from_fields(owner, init_vars, validates):
    return owner


def codec(kind, store, fetch, encode_array, decode_array):
    """Return the functions that encode and decode one type of payload."""
    names, encoders, decoders = [field.name for field in kind.payload_fields], {}, {}
    for index, field in enumerate(kind.payload_fields):
        if field.kind is np.ndarray:
            encoders[index] = lambda array: encode_array(array, store)
            decoders[index] = lambda data: decode_array(data, fetch)
        elif hasattr(field.kind, "payload_fields"):
            inner = codec(field.kind, store, fetch, encode_array, decode_array)
            encoders[index], decoders[index] = inner

    def convert(values, functions):
        for index, function in functions.items():
            if values[index] is not None:
                values[index] = function(values[index])
        return values

    return (
        lambda payload: convert([getattr(payload, name) for name in names], encoders),
        lambda values: kind._from_fields(*convert(list(values), decoders)),
    )
