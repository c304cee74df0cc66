/* A real-time loop that is late now and then, for docs/late-loop.md. It has no markers, and needs root.
 *
 *     cc -O2 -pthread control_loop.c -o control_loop
 *
 * Three threads share one CPU for two seconds. `control` must finish a step every 5 ms. Five times
 * a second, `logger` saves the state under the same lock, and `encoder` compresses a picture.
 * Build with -DINHERIT for the fix.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noipa))

enum { RUN_US = 2000000, CYCLE_US = 5000, PICTURE_US = 200000 };

static pthread_mutex_t state_lock;
static long long start_us;
static int shared_cpu;

static long long now_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void sleep_until(long long offset_us) {
    long long at_us = start_us + offset_us;
    struct timespec at = {at_us / 1000000, at_us % 1000000 * 1000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &at, NULL);
}

static inline __attribute__((always_inline)) void work(long long cpu_us) {
    long long end_us = now_us(CLOCK_THREAD_CPUTIME_ID) + cpu_us;
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < end_us)
        for (volatile int turn = 0; turn < 10000; turn++) {}
}

static void become(const char *name, int priority) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(shared_cpu, &cpus);
    pthread_setname_np(pthread_self(), name);
    struct sched_param wanted = {.sched_priority = priority};
    if (sched_setaffinity(0, sizeof cpus, &cpus) || sched_setscheduler(0, SCHED_FIFO, &wanted)) {
        perror("control_loop needs real-time priority");
        exit(1);
    }
}

NOINLINE void step(void) {
    pthread_mutex_lock(&state_lock);
    work(200);
    pthread_mutex_unlock(&state_lock);
}

NOINLINE void save_state(void) {
    pthread_mutex_lock(&state_lock);
    work(4000);
    pthread_mutex_unlock(&state_lock);
}

NOINLINE void compress_picture(void) { work(30000); }

static void *logger(void *unused) {
    become("logger", 10);
    for (long long due_us = PICTURE_US; due_us < RUN_US; due_us += PICTURE_US) {
        sleep_until(due_us - 2000);
        save_state();
    }
    return unused;
}

static void *encoder(void *unused) {
    become("encoder", 50);
    for (long long due_us = PICTURE_US; due_us < RUN_US; due_us += PICTURE_US) {
        sleep_until(due_us + 500);
        compress_picture();
    }
    return unused;
}

int main(void) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
#ifdef INHERIT
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
#endif
    pthread_mutex_init(&state_lock, &kind);

    pthread_t thread;
    shared_cpu = sched_getcpu();
    start_us = now_us(CLOCK_MONOTONIC);
    pthread_create(&thread, NULL, logger, NULL);
    pthread_create(&thread, NULL, encoder, NULL);
    become("control", 80);
    int late_count = 0;
    for (long long due_us = CYCLE_US; due_us <= RUN_US; due_us += CYCLE_US) {
        sleep_until(due_us);
        step();
        late_count += now_us(CLOCK_MONOTONIC) - start_us > due_us + CYCLE_US;
    }
    printf("%d of %d cycles were late\n", late_count, RUN_US / CYCLE_US);
    return 0;
}
