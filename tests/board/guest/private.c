/* Spends time in its own code, in generated code and in the kernel, and waits for a thread. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CODE_BYTES 256
static int ticks[2];

/* It refers to nothing outside itself, so that a copy of it runs. */
__attribute__((noinline)) void own_work(void) {
    for (volatile int i = 0; i < 1000000; i++) {}
}

static void *tick(void *unused) {
    prctl(PR_SET_NAME, "ticker");
    do usleep(100000); while (write(ticks[1], "!", 1) == 1);
    return unused;
}

static void (*generate(void))(void) {
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *code = mmap(NULL, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)own_work, CODE_BYTES);
    __builtin___clear_cache(code, code + CODE_BYTES);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    dprintf(creat(path, 0600), "%lx %x generated_work\n", (unsigned long)code, CODE_BYTES);
    return (void (*)(void))code;
}

int main(void) {
    static char buffer[1 << 19];
    void (*generated_work)(void) = generate();
    int entropy = open("/dev/urandom", O_RDONLY);
    pthread_t ticker;
    if (pipe(ticks) || pthread_create(&ticker, NULL, tick, NULL)) return 1;
    while (read(ticks[0], buffer, sizeof buffer) > 0 && read(entropy, buffer, sizeof buffer) > 0) {
        own_work();
        generated_work();
    }
    return 1;
}
