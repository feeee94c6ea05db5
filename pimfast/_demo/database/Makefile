# Build with `pimfast exec -- make`. `make trace` records the runs in runs.txt again.
.PHONY: all trace

all: host kernel

host: host.c query.h
	$(CC) -O2 -Wall -Wextra -o $@ host.c `dpu-pkg-config --cflags --libs dpu`

kernel: kernel.c query.h
	dpu-upmem-dpurte-clang -O2 -DNR_TASKLETS=16 -o $@ kernel.c

trace:
	pimfast exec -- make all
	pimfast trace --replace -o train.log.xz -- xargs -L 1 -a runs.txt ./host
