// Leaks 60 MiB in `remember_frame`, while `scale_frame` touches four times as much and frees it.
// Usage: leak SECONDS [MIB]
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

enum { KEPT_BYTES = 100 * 1024, SCRATCH_BYTES = 410 * 1024, TABLE_BYTES = 24 << 20 };

void *volatile last;

__attribute__((noinline)) void load_table(void) {
    last = memset(malloc(TABLE_BYTES), 1, TABLE_BYTES);
}

__attribute__((noinline)) void remember_frame(void) {
    last = memset(malloc(KEPT_BYTES), 1, KEPT_BYTES);
}

__attribute__((noinline)) void scale_frame(void) {
    last = mmap(0, SCRATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(last, 1, SCRATCH_BYTES);
    munmap(last, SCRATCH_BYTES);
    last = 0;
}

int main(int argc, char **argv) {
    double seconds = argc > 1 ? atof(argv[1]) : 5, mib = argc > 2 ? atof(argv[2]) : 60;
    long frames = mib * (1 << 20) / KEPT_BYTES;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // so that a fault is one page on every machine
    load_table();
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (long frame = 0; frame < frames; frame++) {
        scale_frame();
        remember_frame();
        long long due_ns = next.tv_nsec + seconds * 1e9 / frames;
        next.tv_sec += due_ns / 1000000000;
        next.tv_nsec = due_ns % 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, 0);
    }
}
