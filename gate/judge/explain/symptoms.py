"""Errors of a runtime that say themselves what is wrong, where that is not the export."""

import re

# What the message holds, and the next step.
OF_THE_MACHINE = (
    (
        re.compile(r"construct locale|locale::facet"),
        "This machine lacks the locale that the node names. Install it (locale-gen en_US.UTF-8), here and where the "
        "file is deployed, or give the converter a locale that exists, such as C.",
    ),
    (
        re.compile(r"Failed to allocate|bad_alloc|[Oo]ut of memory"),
        "The runtime ran out of memory. Make the samples smaller with 'dims', or give it more.",
    ),
)
NO_KERNEL = re.compile(r"NOT_IMPLEMENTED|Could not find an implementation|is not a registered function/op")


def of_the_machine(reason: str) -> str | None:
    for pattern, next_step in OF_THE_MACHINE:
        if pattern.search(reason):
            return next_step
    return None


def lacks_kernel(reason: str) -> bool:
    return NO_KERNEL.search(reason) is not None
