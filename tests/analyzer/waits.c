// One thread for each kind of wait, each named after it. All end after about 0.3 s.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int ready, ends[2];

static void *name(const char *text) { return pthread_setname_np(pthread_self(), text), NULL; }

KEEP static void *on_lock(void *unused) {
    name("on_lock");
    pthread_mutex_lock(&held);
    pthread_mutex_unlock(&held);
    return unused;
}

KEEP static void *on_condition(void *unused) {
    name("on_condition");
    pthread_mutex_lock(&guard);
    while (!ready) pthread_cond_wait(&changed, &guard);
    pthread_mutex_unlock(&guard);
    return unused;
}

KEEP static void *on_pipe(void *unused) {
    char byte;
    name("on_pipe");
    return read(ends[0], &byte, 1) ? unused : NULL;
}

KEEP static void *on_poll(void *unused) {
    name("on_poll");
    poll(NULL, 0, 300);
    return unused;
}

KEEP static void *on_sleep(void *unused) {
    name("on_sleep");
    usleep(300000);
    return unused;
}

KEEP static void hold_the_lock(void) {
    struct timespec used;
    do {
        for (volatile int spin = 0; spin < 1000000; spin++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_nsec < 150000000 && !used.tv_sec);
}

int main(void) {
    void *(*waits[])(void *) = {on_lock, on_condition, on_pipe, on_poll, on_sleep};
    pthread_t threads[5];
    if (pipe(ends)) return 1;
    pthread_mutex_lock(&held);
    for (int i = 0; i < 5; i++) pthread_create(&threads[i], NULL, waits[i], NULL);
    hold_the_lock();
    pthread_mutex_unlock(&held);
    pthread_mutex_lock(&guard);
    ready = 1;
    pthread_mutex_unlock(&guard);
    pthread_cond_signal(&changed);
    if (write(ends[1], "", 1) != 1) return 1;
    for (int i = 0; i < 5; i++) pthread_join(threads[i], NULL);
}
