"""Loops over a payload's fields, which `tricks.py` puts in place of the generated functions."""

import dataclasses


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
