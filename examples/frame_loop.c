/* A frame loop with two rare glitches, for trying `perfboard watch` and `perfboard analyze`.
 *
 *     cc -O1 -g -fno-omit-frame-pointer -pthread frame_loop.c -o frame_loop
 *     ./frame_loop [FRAMES [BURN_EVERY [LOCK_EVERY]]]
 *
 * A frame starts every 16.7 ms and takes about 2 ms. Every BURN_EVERY-th frame also spends 60 ms
 * of CPU in rebuild_glyph_cache. Every LOCK_EVERY-th waits 60 ms in lock_scene, while the thread
 * asset-loader holds the lock in reload_assets. A period of 0 turns that glitch off, and 0 frames
 * runs for ever.
 */
#define _GNU_SOURCE
#if __has_include("perfboard.h")
#include "perfboard.h"
#else
#include "../client/perfboard/markers/perfboard.h"
#endif

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

enum { FRAME_PERIOD_US = 16667, GLITCH_US = 60000 };

static pthread_mutex_t scene_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t reload_wanted, reload_begun;

static long long now_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* Inlined, so that the time is its caller's own. */
static inline __attribute__((always_inline)) void burn_cpu(long long microseconds) {
    long long until_us = now_us(CLOCK_THREAD_CPUTIME_ID) + microseconds;
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < until_us)
        for (volatile int i = 0; i < 50000; i++) continue;
}

NOINLINE void update_scene(void) { burn_cpu(500); }
NOINLINE void draw_scene(void) { burn_cpu(1500); }
NOINLINE void rebuild_glyph_cache(void) { burn_cpu(GLITCH_US); }

/* A frame-pointer stack omits the caller of a C library function that keeps no frame. These two
 * are omitted in place of the functions that matter. */
NOINLINE static void acquire(pthread_mutex_t *lock) {
    if (pthread_mutex_lock(lock) != 0) abort();
}

NOINLINE static void release(pthread_mutex_t *lock) {
    if (pthread_mutex_unlock(lock) != 0) abort();
}

NOINLINE void lock_scene(void) { acquire(&scene_lock); }

NOINLINE void reload_assets(void) {
    acquire(&scene_lock);
    sem_post(&reload_begun);
    burn_cpu(GLITCH_US);
    release(&scene_lock);
}

static void *asset_loader(void *unused) {
    pthread_setname_np(pthread_self(), "asset-loader");
    for (;;)
        if (sem_wait(&reload_wanted) == 0) reload_assets();
    return unused;
}

NOINLINE void render_frame(int glyphs_are_stale) {
    PERFBOARD_SCOPE("frame");
    lock_scene();
    update_scene();
    if (glyphs_are_stale) rebuild_glyph_cache();
    draw_scene();
    release(&scene_lock);
}

NOINLINE void wait_for_vsync(void) {
    long long left_us = FRAME_PERIOD_US - now_us(CLOCK_MONOTONIC) % FRAME_PERIOD_US;
    struct timespec left = {0, (long)left_us * 1000};
    nanosleep(&left, NULL);
}

static long argument(int argc, char **argv, int index, long fallback) {
    if (index >= argc) return fallback;
    char *end;
    long value = strtol(argv[index], &end, 10);
    if (end == argv[index] || *end || value < 0 || argc > 4) {
        fprintf(stderr, "usage: %s [FRAMES [BURN_EVERY [LOCK_EVERY]]]\n", argv[0]);
        exit(2);
    }
    return value;
}

int main(int argc, char **argv) {
    long frames = argument(argc, argv, 1, 600);
    long burn_every = argument(argc, argv, 2, 200);
    long lock_every = argument(argc, argv, 3, 270);
    pthread_t loader;
    sem_init(&reload_wanted, 0, 0);
    sem_init(&reload_begun, 0, 0);
    if (pthread_create(&loader, NULL, asset_loader, NULL) != 0) return 1;

    for (long frame = 1; frames == 0 || frame <= frames; frame++) {
        wait_for_vsync();
        if (lock_every && frame % lock_every == 0) {
            sem_post(&reload_wanted);
            while (sem_wait(&reload_begun) != 0) continue;
        }
        render_frame(burn_every && frame % burn_every == 0);
    }
    return 0;
}
