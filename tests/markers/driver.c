/* Makes the call that each line of input asks for, and answers with a line. driver.py is its twin. */
#include "perfboard.h"

#include <pthread.h>
#include <sys/wait.h>

static void *many_spans(void *unused) {
    for (int i = 0; i < 500; i++) {
        PERFBOARD_SCOPE("threaded");
    }
    return unused;
}

static void obey(const char *command, const char *name) {
    if (!strcmp(command, "span")) {
        PERFBOARD_SCOPE(name);
    } else if (!strcmp(command, "instant")) {
        perfboard_instant(name);
    } else if (!strcmp(command, "counter")) {
        perfboard_counter("level", strtod(name, NULL));
    } else if (!strcmp(command, "pair")) {
        perfboard_async_begin(name, UINT64_MAX);
        if (fork() == 0) {
            perfboard_async_end(name, UINT64_MAX);
            _exit(0);
        }
        wait(NULL);
    } else if (!strcmp(command, "threads")) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, many_spans, NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(command, "reuse")) { /* every descriptor becomes the program's own file */
        int own = open(name, O_WRONLY);
        for (int fd = 3; fd < 100; fd++) dup2(own, fd);
    }
}

int main(void) {
    static char command[16], hex[20001], name[10001];
    while (scanf("%15s x%20000[0-9a-f.]", command, hex) == 2) {
        size_t length = strlen(hex) / 2;
        for (size_t i = 0; i < length; i++) sscanf(hex + 2 * i, "%2hhx", (unsigned char *)name + i);
        name[length] = '\0';
        errno = EDOM;
        obey(command, name);
        int is_recording = perfboard_is_recording();
        if (errno != EDOM) return 1;
        printf("%d\n", is_recording);
        fflush(stdout);
    }
    return 0;
}
