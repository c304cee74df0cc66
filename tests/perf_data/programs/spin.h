/* About 30 ms of CPU time in the function that says SPIN(), which gets a frame of its own. */
#include <time.h>
#define FRAME __attribute__((noinline))
static volatile unsigned long sink;
static FRAME long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
#define SPIN() for (long end = cpu_ms() + 30; cpu_ms() < end;) for (int i = 0; i < 400000; i++) sink += i
