/* Two threads. `worker` runs before_gap(), sleeps for 300 ms, then runs after_gap(), while the
 * main thread spins. It prints the gap that really passed, in microseconds. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#define FRAME __attribute__((noinline))
static volatile unsigned long sink;

static double now_us(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

#define BURN(ms)                                                       \
    for (double end = now_us(CLOCK_THREAD_CPUTIME_ID) + (ms) * 1e3;    \
         now_us(CLOCK_THREAD_CPUTIME_ID) < end;)                       \
        for (int i = 0; i < 100000; i++) sink += i

FRAME void before_gap(void) { BURN(60); }
FRAME void after_gap(void) { BURN(60); }
FRAME void spin(void) { BURN(150); }

static void *worker(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    before_gap();
    double start_us = now_us(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){0, 300000000}, NULL);
    double gap_us = now_us(CLOCK_MONOTONIC) - start_us;
    after_gap();
    printf("%.0f\n", gap_us);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    spin();
    return pthread_join(thread, NULL);
}
