all: host kernel cpu

host: host.c column.h
	$(CC) -O2 -g host.c -o $@ `dpu-pkg-config --cflags --libs dpu`

kernel: kernel.c column.h
	dpu-upmem-dpurte-clang -O2 -DNR_TASKLETS=16 kernel.c -o $@

cpu: cpu.c column.h
	$(CC) -O3 cpu.c -o $@
