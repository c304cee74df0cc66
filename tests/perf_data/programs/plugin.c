/* A shared library or a program whose time goes to a function named by -DNAME=. */
#include <unistd.h>
#include "spin.h"

static FRAME void NAME(void) { SPIN(); }

static inline __attribute__((always_inline)) void folded_in(void) { SPIN(); }

FRAME void run(void) {
    NAME();
    folded_in();
}

/* Given an argument, it says when the work is done and stays until its input closes. */
int main(int argc, char **argv) {
    char byte;
    run();
    return argc > 1 && write(1, "\n", 1) && read(0, &byte, 1);
}
