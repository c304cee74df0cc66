/* Spends CPU time under each kind of frame that is hard to unwind. Usage: odd_frames MS CASE...
 * Each case is a function `in_CASE`, which `main` calls through `run`. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#define KEPT __attribute__((noipa))

static volatile int sink, handled;
static double case_ms;

KEPT static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define REPEAT(work) \
    for (double end = cpu_ms() + case_ms; cpu_ms() < end;) \
        for (int i = 0; i < 20000; i++) work

KEPT void spin(volatile char *memory) { REPEAT(sink += *memory); }

KEPT void handler(int number) { spin(""); handled = 1; }
KEPT void info_handler(int number, siginfo_t *info, void *context) { spin(""); handled = 1; }
KEPT void interrupted(void) { while (!handled) {} }

KEPT void await_signal(struct sigaction action) {
    handled = 0;
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    interrupted();
    sink++;
}

KEPT void in_signal(void) { await_signal((struct sigaction){.sa_handler = handler}); sink++; }

KEPT void in_siginfo(void) {
    await_signal((struct sigaction){.sa_sigaction = info_handler, .sa_flags = SA_SIGINFO});
    sink++;
}

KEPT void in_altstack(void) {
    static char memory[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory / 2}, NULL);
    memset(memory, 1, sizeof memory);
    await_signal((struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK});
    sink++;
}

KEPT void in_vdso(void) {
    struct timespec now;
    REPEAT(clock_gettime(CLOCK_MONOTONIC, &now));
}

/* Under LD_BIND_NOT=1, every one of these calls goes through the loader's lazy binding. */
KEPT void in_plt(void) { REPEAT(sink += sigismember(&(sigset_t){0}, 1)); }

KEPT void in_alloca(void) { spin(memset(alloca(100 + (sink & 255)), 0, 100)); sink++; }

KEPT void in_aligned(void) {
    _Alignas(256) char aligned[256] = {0};
    spin(memcpy(alloca(256 + (sink & 255)), aligned, 256));
    sink += *(volatile char *)aligned;
}

KEPT void *worker(void *unused) { spin(""); sink++; return NULL; }

KEPT void in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

KEPT void in_deep(void) {
    char large[70000];
    spin(memset(large, 0, sizeof large));
    sink++;
}

KEPT void run(const char *name) {
#define CASE(each) if (!strcmp(name, #each)) in_##each();
    CASE(signal) CASE(siginfo) CASE(altstack) CASE(vdso) CASE(plt)
    CASE(alloca) CASE(aligned) CASE(thread) CASE(deep)
    sink++;
}

int main(int argc, char **argv) {
    case_ms = atof(argv[1]);
    for (int i = 2; i < argc; i++) run(argv[i]);
    return 0;
}
