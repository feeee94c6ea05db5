"""Notes: the records of what weakens an answer or what it rests on, and their sentences."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

# The places of a model's notes on its times. That of a CPU time is "CPU NAME".
KERNEL_TIME, HOST_TIME = "the kernel time", "the host time"
_UNBOUNDED = math.inf
# A doubt about less than this share of an answer gets no line of its own.
_LEAST_SHOWN = 0.05
_MOST_LINES = 3


class Note(str):
    """A record that reads as its sentence. Code looks at its fields, and never at its text.

    `place` is what it is about, such as a call, a parameter or a way to use the CPU. `size` is
    the share of an answer that it puts in doubt: 0 for a plain fact, and infinite without a bound.
    """

    kind: str
    place: str
    size: float

    def __new__(cls, text: str, kind: str = "", place: str = "", size: float = 0) -> Self:
        record = super().__new__(cls, text)
        record.kind, record.place, record.size = kind, place, size
        return record

    def about(self, subject: str) -> "Note":
        """Return the same note, said of one of several regions, devices or platforms."""
        return Note(f"{subject}: {self}", self.kind, self.place, self.size)


# The notes which say that work is missing from a trace or a model. No time then has an upper bound.
OMISSIONS = {
    "ended early": (
        "a run ended with {place}, as a failed check of results does on the null device, so any "
        "later calls are missing; turn that check off"
    ),
    "loop on results": (
        "the loop around {place} ends on a kernel's result, so the null device cannot tell its "
        "count; give that with {iterations}"
    ),
    "follows results": (
        "a kernel's result decides {place}, and the null device has none; make the model on a GPU"
    ),
    "unreached calls": "no run reached {place}, which the host's code has",
    "failed calls": "the trace lacks the work of {place}, which failed",
    "untraced calls": "the program uses {place}, whose work the trace lacks",
    "own runtime": "the trace lacks the copies and kernels of {place}, which has its own runtime",
    "bypassed tracer": "the trace lacks calls that bypass the tracer, as through dlsym or ctypes",
    "managed memory": "the trace lacks the pages of managed memory that move on demand",
    "mapped memory": "the trace lacks what kernels read and write in mapped host memory",
    "several devices": "the program launches on several devices, which the trace takes for one",
    "unordered queue": "the trace takes an out-of-order queue to be in order",
    "lost records": (
        "the profile shows an idle device for {place} although work was queued; it has lost "
        "records, or another program used the device"
    ),
    "unsized calls": "the profile has no sizes for {place}, whose time counts as the host's own",
    "no host calls": (
        "the profile has only the device's work, and lacks allocations and the host's other calls"
    ),
}
# The time of these is in that of the host's code, where an answer has that.
IN_HOST_TIME = ("unsized calls", "no host calls")
# With these, the real device may also do less than the null device did.
ON_RESULTS = ("loop on results", "follows results")
# A model with one of these notes may be too quick, or too slow, by any factor.
NO_UPPER_BOUND = (*OMISSIONS, "refuted", "stray calls")
NO_LOWER_BOUND = (*ON_RESULTS, "refuted", "several devices", "unordered queue")

# The usual size and the sentence of each kind. Of notes with one size, the earlier kind leads.
# First come those of a model, which stand in a list and so are not whole sentences.
_KINDS: dict[str, tuple[float, str]] = {
    **{kind: (_UNBOUNDED, sentence) for kind, sentence in OMISSIONS.items()},
    "refuted": (
        _UNBOUNDED,
        "the model is wrong for {place}, and the budget ended before it was mended",
    ),
    "stopped run": (
        _UNBOUNDED,
        "{runs} took too long and had to be stopped, so the model may be wrong there; the first "
        "was {place}; raise {budget}, or rule such workloads out with {where}",
    ),
    "stray calls": (
        _UNBOUNDED,
        "{count} regions, the first at {place}, follow calls that are neither set-up nor teardown; "
        "the model leaves those out, so put them in a region",
    ),
    "unordered calls": (
        _UNBOUNDED,
        "{place} come in no order that loops and guards explain, as with threads; the model "
        "counts their calls but does not keep their order",
    ),
    "estimate": (_UNBOUNDED, "{place} is approximate (held-out error {error:.0f} %): {cause}"),
    "failed replay": (
        _UNBOUNDED,
        "{count} of {total} training runs do not replay call for call, the first at {place}; "
        "{remedy}",
    ),
    "rivalled": (_UNBOUNDED, "{place} is taken to be {formula}, but {rival} fits too"),
    "unchecked": (_UNBOUNDED, "{place} is taken to be {formula}, but too few runs checked that"),
    "small transfers": (
        0,
        "{place} has moved little in all runs, and a larger buffer's pages may be untouched",
    ),
    "not found again": (_UNBOUNDED, "{place} is taken to be {formula}, but {cause}"),
    "long guess": (
        _UNBOUNDED,
        "{place} is taken to be {formula}, but so long a formula over a loop's index may fit the "
        "runs by chance",
    ),
    "never even": (
        _UNBOUNDED,
        "{place} is taken to be {formula}, but {dividend} was never a multiple of {divisor}",
    ),
    "often refuted": (
        _UNBOUNDED,
        "{place} may follow no formula that pimfast can express: {count} formulas for it have "
        "failed, and too few runs checked the present one",
    ),
    "one-sided test": (_UNBOUNDED, "{place} turns on {test}, which {verb} in no run"),
    "more doubts": (_UNBOUNDED, "likewise uncertain are {count} more formulas: {place}"),
    "word not run": (_UNBOUNDED, "no run had {place}"),
    "few values": (_UNBOUNDED, "{place} had only {values}"),
    "round values": (
        _UNBOUNDED,
        "{place} was always {what}, which hides how the program rounds it",
    ),
    "never varied": (
        _UNBOUNDED,
        "training never varied {place}, so the model may miss what depends on {them}",
    ),
    "no parameter": (
        _UNBOUNDED,
        "no workload parameter was logged, so the model holds for these runs only",
    ),
    "rejections": (0, "the program rejected {workloads}; {rule}; the first was {place}: {failure}"),
    "overflow": (
        0,
        "a {bits}-bit integer overflows at {place}, first for {workload}; the model follows the "
        "program there, but that is probably a bug in it",
    ),
    "unreached on device": (0.1, "no run reached {place}, which the host's code has"),
    "given count": (0, "the count of the loop around {place} was given as {formula}"),
    "no local size": (
        0.1,
        "{place} was taken on round sizes, since the runtime chooses the work groups of "
        "{launches}; a size with few divisors may be many times slower",
    ),
    "null device": (
        _UNBOUNDED,
        "the runs were on a null device, which skips kernels, so control flow that depends on "
        "their results is not covered",
    ),
    "kernels not timed": (_UNBOUNDED, "kernel time is missing: {cause}"),
    "stopped timing": (0.5, "{place} lacks {runs} that had to be stopped; raise {budget}"),
    "host not timed": (_UNBOUNDED, "host time is missing: {cause}"),
    "failed check": (
        _UNBOUNDED,
        "{place} failed its check: it was {predicted} for {workload}, where the run gave "
        "{measured}; raise {budget}, or name your workload with {at}",
    ),
    "poor fit": (
        _UNBOUNDED,
        "{place} misses {count} of its {total} longer runs by more than {tolerance:.0%}; "
        "raise {budget}, or narrow the ranges",
    ),
    "time lacks a parameter": (
        _UNBOUNDED,
        "{place} may depend on {names}, which its runs did not vary; raise {budget}",
    ),
    "time not checked": (0.5, "{place} was not checked on a larger run; raise {budget}"),
    "asked and not run": (
        _UNBOUNDED,
        "no configuration could be built and run for {place}: {failure}",
    ),
    "CPU ignores a parameter": (
        1,
        "{place} was not seen to depend on {names}; if it does, time it on an idle machine",
    ),
    "CPU in cache": (
        0.3,
        "{place} was not seen to hold more than {multiple} times this machine's {cache} "
        "cache, so larger workloads may be slower than predicted",
    ),
    "unsteady machine": (
        0.3,
        "{place} varied by a factor of {factor:.1f} between repeats of one run, and its interval "
        "allows for that; time it on an idle machine",
    ),
    "CPU timed whole": (
        0.1,
        "{place} and the host were timed from start to exit, with whatever they do to get their "
        "data; to time the work alone, let it print a line such as cpu_ms=12.5",
    ),
    "CPU over another span": (
        _UNBOUNDED,
        "{place} was timed from start to exit, and the host and another CPU program over their "
        "work alone; let it print a line such as cpu_ms=12.5 too",
    ),
    # Those of an answer.
    "cannot run": (_UNBOUNDED, "{place} cannot run this: {reason}."),
    "undefined time": (
        _UNBOUNDED,
        "For {workloads}, {place} is negative or undefined, so {device} does not win.",
    ),
    "outside the checked domain": (_UNBOUNDED, "Outside the checked domain: {place}."),
    "not confirmed": (_UNBOUNDED, "Not confirmed: {cause}.{more}"),
    "kernels skipped": (_UNBOUNDED, "Kernels skipped: {cause}."),
    "no kernel time": (_UNBOUNDED, "Kernel time is not included."),
    "some kernel time": (_UNBOUNDED, "Kernel time is included ({origins}), except for {place}."),
    "capacity": (
        _UNBOUNDED,
        "{place} may not hold the data. The transfers to and from one {unit} add up to more than "
        "its {capacity}, and the model has no offsets to tell which of them are live together.",
    ),
    "no set-up time": (_UNBOUNDED, "Set-up or teardown is unknown: {cause}."),
    "depends on the machine": (
        _UNBOUNDED,
        "The answer depends on the machine. {side} wins on {place}.",
    ),
    "host time decides": (
        1,
        "Host time decides this: {device} would win without its {time}. The most, {share:.0%}, is "
        "at {place}; if that only checks results, leave it out with {option}.",
    ),
    "no host time": (0.5, "Host time is not included: the log does not have it."),
    "several runs": (1, "The log holds {count} runs, which are priced as one after the other."),
    "no CPU time": (1, "{place} is left out: it has no time here."),
    "empty cells": (1, "{count:,} of {total:,} combinations have no configuration left."),
    "cut short": (1, "Only the first {count:,} events are listed."),
    "overlap": (
        0.5,
        "Overlap is not credited for {place}: their {group}s were not traced or follow no formula.",
    ),
    "extrapolated": (0, "Extrapolated: {place} {verb} {known}."),
    "approximate": (0.1, "Approximate: {place}."),
    "undetermined state": (0.1, "The traces do not determine {place}; {assumed}."),
    "no read-back": (
        0.1,
        "The traces show no operation on the host, so reading changed data back for the CPU is "
        "not included.",
    ),
    "no kernel energy": (_UNBOUNDED, "The kernel's energy is not included."),
    "stated watts": (0.1, "Energy is an estimate from the stated watts."),
    "metered energy": (
        0.1,
        "The SDK's energy is the platform's {place}; the CPU's is an estimate from the stated "
        "watts{kernel}.",
    ),
    "no residuals": (0.1, "The platform has no residuals for {place}, so no interval bounds it."),
    "ruled out": (0.01, "Only configurations that the model allows were tried: {place}."),
    "kernel time": (0, "Kernel time is included ({origins})."),
    "checked answer": (0, "This answer was checked: {place}."),
    "host time": (0, "Host time is included, {place}."),
    "no kernel": (0, "The model launches no kernel."),
    "CPU time": (0, "CPU time is {origins}."),
    "without host time": (0, "Host time is not included."),
    "uncounted set-up": (0, "{place} is not included."),
    "other device": (0.5, "Kernel times are those of {place}, on which they were measured."),
    "own times": (0, "Each call has its measured time. The profile itself spans {place}."),
    "allocated": (0, "Allocation and set-up are not included."),
    "hand-back": (0, "Handing the data to the CPU costs the calls that {place} makes."),
    "allocated anew": (0, "The {unit}s are freed and allocated anew {times}."),
    "shared calls": (0, "Calls that consecutive operations share are paid by the first of them."),
    "set-up": (0, "{place}'s time includes {time} of set-up and teardown, paid once."),
    "every machine": (0, "{side} wins on every bundled machine."),
    # A file without a record of checks says least of all.
    "no checks": (0, "Not confirmed: the file has no record of checks."),
}
_POSITIONS = {kind: position for position, kind in enumerate(_KINDS)}
_ON_KERNELS = ("no kernel time", "some kernel time", "kernel time")
# Every answer states these, however short it is kept.
_ALWAYS_SHOWN = (
    *(*OMISSIONS, *_ON_KERNELS, "checked answer", "host time", "without host time"),
    *("allocated", "uncounted set-up", "own times", "every machine"),
)


def note(kind: str, place: str = "", *, size: float | None = None, **facts: object) -> Note:
    """Make a record, with the usual size of its kind unless one is given."""
    usual_size, sentence = _KINDS[kind]
    text = sentence.format(place=place, **facts)
    return Note(text, kind, place, usual_size if size is None else size)


def with_remedy(doubt: Note, remedy: str) -> Note:
    return Note(f"{doubt}; {remedy}", doubt.kind, doubt.place, doubt.size)


def as_sentence(listed: Note) -> Note:
    """Return one of a model's notes as an answer carries it."""
    return Note(f"{listed[:1].upper()}{listed[1:]}.", listed.kind, listed.place, listed.size)


def weightiest_first(notes: Iterable[Note]) -> tuple[Note, ...]:
    distinct = dict.fromkeys(notes)
    return tuple(sorted(distinct, key=lambda n: (-n.size, _POSITIONS.get(n.kind, 0))))


def caveat_lines(notes: Sequence[Note]) -> list[str]:
    """Return the lines that end an answer: the weightiest doubts, and one line for the rest."""
    if len(notes) <= _MOST_LINES:
        return list(notes)
    shown = [n for n in notes[: _MOST_LINES - 1] if n.size >= _LEAST_SHOWN]
    rest = notes[len(shown) :]
    stated: list[str] = [n for n in rest if n.kind in _ALWAYS_SHOWN]
    if others := [n for n in rest if n.kind not in _ALWAYS_SHOWN]:
        kinds = ", ".join(dict.fromkeys(n.kind for n in others if n.size))
        stated.append(f"`notes` and the JSON have {len(others)} more{kinds and f' ({kinds})'}.")
    return [*shown, " ".join(stated)]


def short_caption(notes: Sequence[Note]) -> str:
    """Return what a picture's title has room for: doubts on the calls, and the kernel's part."""
    doubts = [
        n
        for n in notes
        if n.kind in ("outside the checked domain", "not confirmed", "kernels skipped")
    ]
    kernels = [n for n in notes if n.kind in (*_ON_KERNELS, "no kernel")]
    return " ".join([*(f"{doubt.kind.capitalize()}." for doubt in doubts), *kernels])
