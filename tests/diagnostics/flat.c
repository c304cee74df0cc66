/* All of the work is in main, so every whole stack is short. It runs for 0.3 s of CPU time. */
#include <time.h>

static volatile unsigned long sink;

int main(void) {
    while (clock() < CLOCKS_PER_SEC * 3 / 10)
        for (int i = 0; i < 1000000; i++) sink += i;
    return 0;
}
