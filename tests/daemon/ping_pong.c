/* Two processes pass a byte to and fro as fast as they can, and write spans if they are asked to. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    FILE *markers = argc > 2 ? fopen(getenv("PERFBOARD_MARKERS"), "a") : NULL;
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) || pipe(back)) return 1;
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        _exit(0);
    }
    for (int n = atoi(argv[1]); n > 0; n--) {
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (markers)
            fprintf(markers, "{\"name\":\"%s\",\"ph\":\"X\",\"ts\":%.0f,\"dur\":1}\n", argv[2],
                    now.tv_sec * 1e6 + now.tv_nsec / 1e3);
    }
    return 0;
}
