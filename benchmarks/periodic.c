/* A thread named `control` that wakes a thousand times a second, until it is stopped. */
#include <sys/prctl.h>
#include <time.h>

int main(void) {
    struct timespec due;
    prctl(PR_SET_NAME, "control");
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (;;) {
        due.tv_nsec += 1000000;
        if (due.tv_nsec >= 1000000000) due.tv_nsec -= 1000000000, due.tv_sec++;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}
