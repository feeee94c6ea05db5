"""Plain schedulers, which keep every cycle and every node, to hold the C++ ones to."""

from collections import Counter, defaultdict


class ReferenceCore:
    """Types are numbered as in `describe_core`. It has no prefetcher."""

    def __init__(self, target, costs):
        self.target, self.costs = target, costs
        self.dispatched, self.retired = [], []
        self.free_at = defaultdict(list)
        self.taken = Counter()
        self.issued, self.active, self.full = defaultdict(set), defaultdict(set), defaultdict(set)
        self.recent_lines, self.arrival, self.stored = [], {}, {}
        self.last_issue = {"load": 0, "store": 0}

    def next_free(self, buffer):
        entries, times = self.target.buffers[buffer], sorted(self.free_at[buffer])
        return times[-entries] if entries and len(times) >= entries else 0

    def wait_for(self, buffers, wanted):
        for buffer in buffers:
            self.full[buffer] |= set(range(wanted, self.next_free(buffer)))
        return max(wanted, *map(self.next_free, buffers))

    def dispatch(self, *queues):
        cycle = self.dispatched[-1] if self.dispatched else 0
        cycle += 0 < self.target.width == self.dispatched.count(cycle)
        self.dispatched.append(self.wait_for(("reorder", "reservation", *queues), cycle))
        return self.dispatched[-1]

    def issue(self, kind, cycle):
        cost = self.costs[kind]

        def needs(start):
            return [(unit, start + k) for unit, held in cost.units.items() for k in range(held)]

        while any(self.taken[need] == self.target.units[need[0]] for need in needs(cycle)):
            cycle += 1
        self.taken.update(needs(cycle))
        held = max([1, *cost.units.values()])
        self.issued[kind] |= set(range(cycle, cycle + held))
        self.active[kind] |= set(range(cycle, cycle + max(held, cost.latency)))
        return cycle, cycle + cost.latency

    def retire(self, issued, end, *queues):
        self.retired.append(max([end, *self.retired[-1:]]))
        self.free_at["reservation"].append(issued)
        for buffer in ("reorder", *queues):
            self.free_at[buffer].append(self.retired[-1])

    def compute(self, kind, ready):
        issued, end = self.issue(kind, max(ready, self.dispatch()))
        self.retire(issued, end)
        return end

    def misses(self, line):
        """Count the caches smaller than the line's reuse distance."""
        seen = line in self.recent_lines
        distance = self.recent_lines.index(line) if seen else float("inf")
        self.recent_lines = [line, *(other for other in self.recent_lines if other != line)]
        caches = self.target.levels[:-1]
        return sum(distance >= cache.size_bytes // self.target.line_bytes for cache in caches)

    def access(self, queue, address, size, ready):
        span, line = range(address, address + size), address // self.target.line_bytes
        earliest = max(ready, self.dispatch(queue), self.last_issue[queue])
        if queue == "load":
            earliest = max(earliest, *(self.stored.get(byte, 0) for byte in span))
        if misses := self.misses(line):
            kind = len(self.costs) - len(self.target.levels) + misses
            issued, end = self.issue(kind, self.wait_for(["line_fill"], earliest))
            self.free_at["line_fill"].append(end)
            self.arrival[line] = end
        else:
            issued, end = self.issue(int(queue == "store"), earliest)
            end = max(end, self.arrival.get(line, 0))
        if self.target.ordered_memory:
            self.last_issue[queue] = issued
        if queue == "store":
            self.stored |= dict.fromkeys(span, issued + self.costs[1].latency)
        self.retire(issued, end, queue)
        return end


def dpu_cycles(scripts, interval, dma_cycles):
    """Step through a DPU cycle by cycle. A script holds "work", "barrier" and transfer sizes."""
    scripts = [list(reversed(script)) for script in scripts]
    may_issue, dma_free, cycle = [0] * len(scripts), 0, 0
    while any(scripts):
        ready = [t for t, script in enumerate(scripts) if script and may_issue[t] <= cycle]
        if len(ready) == len(scripts) and all(script[-1] == "barrier" for script in scripts):
            for script in scripts:
                script.pop()
            continue
        for tasklet in ready:
            if isinstance(scripts[tasklet][-1], int):
                dma_free = max(dma_free, cycle) + dma_cycles(scripts[tasklet].pop())
                may_issue[tasklet] = dma_free
        working = [t for t in ready if may_issue[t] <= cycle and scripts[t][-1] == "work"]
        if working:
            tasklet = min(working, key=lambda t: may_issue[t])
            scripts[tasklet].pop()
            may_issue[tasklet] = cycle + interval
        cycle += 1
    return max(may_issue)
