/* Keeps a secret on its stack while `inner` spins, called from `outer`. Usage: secret MILLISECONDS */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void inner(long ms) {
    while (clock() < ms * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 1000000; i++) sink += i;
}

__attribute__((noipa)) static void outer(long ms) {
    volatile char secret[] = "correct horse battery staple";
    inner(ms);
    sink += secret[0];
}

int main(int argc, char **argv) {
    outer(atol(argv[1]));
    sink++;
    return 0;
}
