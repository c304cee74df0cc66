/* The same work on CPU 0, in on_first(), and on CPU 1, in on_second(): so many ms of CPU time.
   A second argument, 0 or 1, leaves out the other CPU. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#define FRAME __attribute__((noinline, no_icf))
static double work_ms;
static double cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
static void pin(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}
#define BURN() for (double end = cpu_ms() + work_ms; cpu_ms() < end;) for (volatile int i = 0; i < 1000000; i++)
FRAME void *on_first(void *_) { pin(0); BURN(); return _; }
FRAME void *on_second(void *_) { pin(1); BURN(); return _; }
int main(int argc, char **argv) {
    pthread_t first, second;
    work_ms = argc > 1 ? atof(argv[1]) : 1000;
    if (argc > 2) return (atoi(argv[2]) ? on_second : on_first)(NULL) != NULL;
    pthread_create(&first, NULL, on_first, NULL);
    pthread_join(first, NULL);
    pthread_create(&second, NULL, on_second, NULL);
    return pthread_join(second, NULL);
}
