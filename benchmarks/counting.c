/* A fixed amount of work, which prints how many seconds it took. */
#include <stdio.h>
#include <time.h>
static double now_s(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(void) {
    double start_s = now_s();
    unsigned long state = 1;
    for (long i = 0; i < 1000000000; i++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        __asm__ volatile("" : "+r"(state));
    }
    printf("%.6f\n", now_s() - start_s);
    return 0;
}
