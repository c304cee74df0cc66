/* Work in each place that a profiler may miss: before main, in a thread and in a child process. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define FRAME __attribute__((noinline))
static volatile unsigned long sink;
static int work_ms = 60;
static double cpu_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
#define BURN(ms) for (double end = cpu_ms() + (ms); cpu_ms() < end;) for (int i = 0; i < 100000; i++) sink += i
__attribute__((constructor)) FRAME void start_up(void) { BURN(20); }
FRAME void *in_thread(void *unused) { BURN(work_ms); return unused; }
FRAME void in_child(void) { BURN(work_ms); }
int main(int argc, char **argv) {
    pthread_t thread;
    if (argc > 1) work_ms = atoi(argv[1]);
    if (fork() == 0) { in_child(); _exit(0); }
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    return wait(NULL) < 0;
}
