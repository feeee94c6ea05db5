"""How a job goes through a timeline. The numbers are those of pimfast/_evaluate/clocks.h."""

from enum import IntFlag


class Mode(IntFlag):
    BLOCKS = 1
    BESIDE_KERNEL = 2
    BARRIER = 4
    TAKES_NO_SLOT = 8
    BYPASSES = 16
    TOWARDS_HOST = 32
    WAITS_FOR_ALL = 64
    IN_STREAM = 128
    JOINS = 256


LINK_WIDTH, LABEL = 512, 1 << 26
AFTER, SLOWDOWN = 4, 1024
