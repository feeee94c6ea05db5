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


LINK_WIDTH, AWAITED_RECORD, LABEL = 512, 1 << 26, 1 << 34
AFTER, SLOWDOWN = 4, 1024
# The flags of a stream's job.
LONG_STREAMS, RECORDS, ONLY_WAITS = 2, 4, 32
# A stream keeps so many records in one queue's clocks. For more, it takes several queues.
RECORDS_PER_QUEUE, QUEUES_PER_STREAM = 14, 8
